"""Spatial and temporal graphs."""
