"""Formatting helpers for messages."""


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in singular or plural, such as "1 row", "2,000 rows" or "3 classes"."""
    if count == 1:
        return f"1 {noun}"
    suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{suffix}"
