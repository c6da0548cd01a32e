"""The positive class of a two-class target."""

from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError, suggest_name

CONVENTIONAL_LABELS = (
    ("0", "1"),
    ("-1", "1"),
    ("-1", "+1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("neg", "pos"),
    ("negative", "positive"),
)
"""The pairs of a negative and a positive label that need no `positive`, in any letter case."""


def find_positive_index(schema: Schema, positive: str | int | bool | None) -> int | None:
    """Return the index of the class that `positive` names, or that convention implies; otherwise None."""
    labels = [label.lower() for label in schema.labels]
    if positive is None:
        return next((labels.index(pair[1]) for pair in CONVENTIONAL_LABELS if set(pair) == set(labels)), None)
    if len(labels) != 2:
        description = f"has {len(labels)}" if labels else "is continuous"
        raise InputError(f"applies to a target with two classes, and this one {description}; remove it")
    name = str(positive)
    for names in (schema.classes, schema.labels):
        if name in names:
            return names.index(name)
    if isinstance(positive, bool) and name.lower() in labels:
        return labels.index(name.lower())
    raise InputError(f"{positive!r} is not a class; {suggest_name(name, schema.classes)}")
