"""File readers: each turns one file format into untyped `Table` chunks."""
