"""The parts of `auto`: what it learns from a network's history."""
