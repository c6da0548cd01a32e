"""Shorten names so that they remain distinguishable."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

MIN_CORE_WIDTH = 3


def abbreviate_names(names: Sequence[str], width: int) -> list[str]:
    """Cut the middle out of each name longer than `width`. Names that would then be equal keep the part in
    which they differ instead."""
    names_by_abbreviation = defaultdict(list)
    for name in dict.fromkeys(names):
        names_by_abbreviation[_cut_middle(name, width)].append(name)
    abbreviations: dict[str, str] = {}
    for abbreviation, group in names_by_abbreviation.items():
        is_final = len(group) == 1 or width < MIN_CORE_WIDTH + 2
        texts = [abbreviation] * len(group) if is_final else _keep_differences(group, width)
        abbreviations.update(zip(group, texts, strict=True))
    return [abbreviations[name] for name in names]


def _cut_middle(name: str, width: int) -> str:
    """The end, which has a file's band and suffix, gets the larger part."""
    head_length = (width - 1) * 2 // 5
    return (
        name if len(name) <= width else f"{name[:head_length]}…{name[len(name) + head_length + 1 - width :]}"
    )


def _count_common_prefix(names: Sequence[str]) -> int:
    return len(list(takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))))


def _keep_differences(names: Sequence[str], width: int) -> list[str]:
    prefix_length = _count_common_prefix(names)
    suffix_length = _count_common_prefix([name[prefix_length:][::-1] for name in names])
    context_width = max(0, width - 2 - (max(map(len, names)) - prefix_length - suffix_length))
    start, suffix_length = (
        max(1, prefix_length - context_width // 2),
        max(1, suffix_length - context_width // 2),
    )
    return [
        f"…{core}…" for core in abbreviate_names([name[start:-suffix_length] for name in names], width - 2)
    ]
