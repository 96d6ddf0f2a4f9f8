"""A simulated station network, for the demo, the tests and the benchmarks."""
