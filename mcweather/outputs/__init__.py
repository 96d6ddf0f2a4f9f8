"""Results out to files: NetCDF, tables, statistics and the archive."""
