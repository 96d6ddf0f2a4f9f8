"""The quality checks, and the list of gaps."""
