"""The sentences, tables, records and report of a benchmark."""
