"""From a run file and its data to a checked plan."""
