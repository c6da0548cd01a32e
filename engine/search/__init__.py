"""Search strategies: which candidates are evaluated on which folds."""
