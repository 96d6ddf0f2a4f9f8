"""Results out: the database, the NetCDF archive and exports."""
