"""From tables of raw cells to readings: layout, then clock and cells, then the spool and the reader."""
