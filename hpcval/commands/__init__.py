"""The commands, one module for each group. Their imports are lazy, for a fast start."""
