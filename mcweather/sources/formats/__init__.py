"""From a file to tables of raw cells."""
