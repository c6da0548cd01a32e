"""Renderers that turn a results snapshot into tables, charts and text."""
