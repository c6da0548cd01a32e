"""Analysis of stored results: the selection summary, diagnostics, run comparison and chart data."""
