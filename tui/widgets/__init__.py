"""Widgets and dialogs that are independent of any one page."""
