"""National 10-minute feeds."""
