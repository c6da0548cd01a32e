"""The `tree`, `forest` and `boosting` families, whose trees are all stored and evaluated as flat arrays."""
