"""Gridding, checks and gaps."""
