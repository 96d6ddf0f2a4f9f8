"""Windows, tiles, choice of method, physical limits and uncertainty."""
