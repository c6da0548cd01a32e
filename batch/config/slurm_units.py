"""Parsing and formatting time limits and memory sizes in Slurm's notation."""

import math
import re


def parse_time_limit(text: str) -> int:
    """Return the seconds in `text`, which has the form M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d{1,2}){0,2})", text)
    if not match:
        raise ValueError(f'{text!r} is not a time limit; use the form "00:30:00", or "2-12:00:00" with days')
    days = match[1]
    fields = [int(field) for field in match[2].split(":")]
    unit_seconds = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = sum(field * unit for field, unit in zip(fields, unit_seconds, strict=False))
    return 86400 * int(days or 0) + seconds


def format_time_limit(seconds: float) -> str:
    """Format `seconds` as [D-]HH:MM:00, rounding up to whole minutes as Slurm does."""
    days, minutes = divmod(math.ceil(seconds / 60), 1440)
    time_of_day = f"{minutes // 60:02}:{minutes % 60:02}:00"
    return f"{days}-{time_of_day}" if days > 0 else time_of_day


def parse_memory(text: str) -> int:
    """Return the megabytes in `text`. Units are powers of 1024, and a bare number is megabytes."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    if not match:
        raise ValueError(f'{text!r} is not a memory size; use the form "8G" or "500M"')
    return math.ceil(float(match[1]) * 1024.0 ** ("KMGT".index(match[2] or "M") - 1))


def format_memory(megabytes: int) -> str:
    return f"{megabytes}M" if megabytes % 1024 else f"{megabytes // 1024}G"
