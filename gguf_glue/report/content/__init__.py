"""The format-independent content of a report: the view model, messages, tables and charts."""
