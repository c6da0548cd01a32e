"""The data that pages display, independent of any widget."""
