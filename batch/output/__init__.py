"""User-facing output: sentences, tables and JSON, shared by the terminal, the TUI and the HTML report."""
