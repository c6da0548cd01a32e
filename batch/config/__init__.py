"""The run file: its sections, parameter grids, validation and editing."""
