"""Studies: additional fits that explain the result of a run, each summarised in charts."""
