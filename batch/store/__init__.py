"""The store: a directory of plain HDF5 files. docs/store.md describes the format."""
