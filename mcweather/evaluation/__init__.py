"""Holdouts, metrics, tuning and drift."""
