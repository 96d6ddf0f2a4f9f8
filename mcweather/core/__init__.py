"""What every other package shares: the observations, the stations, the result, and their grid."""
