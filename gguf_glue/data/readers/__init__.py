"""Readers that turn a file or an in-memory object into a `Table`."""
