"""The built-in tasks, and finding any task by name."""
