"""The steps of a night, shared by the command line and the DAGs."""
