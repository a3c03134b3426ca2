"""Load tables and conversations from files or the hub, and infer what their columns hold."""
