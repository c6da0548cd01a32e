"""A diagram of a plan's folds: one line per fold, with rows ordered by the first fold that validates them."""

import numpy as np
from rich.style import Style
from rich.text import Text

from hpcval.batch.experiment.plan import Plan
from hpcval.tui.theme import ACCENT, MUTED, WARNING

TRAINING, VALIDATION, UNUSED, TEST = range(4)
ROLE_LABELS = ("training", "validation", "unused", "held-out test")
ROLE_SYMBOLS: tuple[tuple[str, str | Style], ...] = (
    ("▒", "blue"),
    ("█", ACCENT),
    ("·", MUTED),
    ("T", WARNING),
)


def render_split_diagram(plan: Plan, width: int, height: int) -> Text:
    """Render the folds that fit in `height` lines, always including the last fold, and a legend."""
    splits, test_row_count = plan.splits, len(plan.test_split or ())
    first_validation_fold = np.full(splits.row_count, -1)
    validation_indices = np.flatnonzero(splits.validation_mask)[
        ::-1
    ]  # Reversed, so that the first fold wins.
    first_validation_fold[splits.prediction_indices[validation_indices]] = splits.prediction_fold_indices[
        validation_indices
    ]
    row_order = np.argsort(first_validation_fold, kind="stable")

    max_line_count, fold_count = max(2, height - 1), len(splits)
    if fold_count <= max_line_count:
        fold_indices = list(range(fold_count))
    else:
        fold_indices = [*range(max_line_count - 1), fold_count - 1]
    label_width = len(f"… fold {fold_count} ")
    lines, displayed_roles = [], set[int]()
    for fold_index in fold_indices:
        roles = np.full(splits.row_count, TRAINING)
        roles[splits.get_unused_indices(fold_index)] = UNUSED
        roles[splits.get_validation_indices(fold_index)] = VALIDATION
        roles = np.append(roles[row_order], np.full(test_row_count, TEST))
        cell_roles = _resample_roles(roles, max(1, width - label_width))
        displayed_roles.update(cell_roles)
        label = f"fold {fold_index + 1}" if fold_index < max_line_count else f"… fold {fold_index + 1}"
        symbols = (ROLE_SYMBOLS[role] for role in cell_roles)
        lines.append(Text.assemble((label.ljust(label_width), MUTED), *symbols))
    legend_items = (
        Text.assemble(ROLE_SYMBOLS[role], f" {ROLE_LABELS[role]}") for role in sorted(displayed_roles)
    )
    return Text("\n").join([*lines, Text.assemble(" " * label_width, Text("  ").join(legend_items))])


def _resample_roles(roles: np.ndarray, width: int) -> list[int]:
    """Return the role of the middle row of each of `width` cells. At least one cell shows validation."""
    cell_roles = roles[((np.arange(width) + 0.5) * len(roles) / width).astype(int)]
    if VALIDATION not in cell_roles:
        cell_roles[np.argmax(roles == VALIDATION) * width // len(roles)] = VALIDATION
    return [int(role) for role in cell_roles]
