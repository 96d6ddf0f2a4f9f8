"""The solvers and the scaling behind the low-rank methods."""
