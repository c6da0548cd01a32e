"""The self-contained HTML report and its matplotlib figures."""
