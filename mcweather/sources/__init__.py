"""Observations and station lists in: files, SQL and national feeds."""
