"""One module per page, imported when the page is first shown, and the base classes of pages."""
