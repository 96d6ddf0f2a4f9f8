"""The columns of a table of holdout scores."""

KEYS = ("variable", "scenario", "method", "station", "gap")
# `suspect` counts the hidden values that the checks doubt, and `inside_90` is out of `with_error`.
COUNTS = ("hidden", "suspect", "filled", "correct", "with_error", "inside_90")
SUMS = ("sum_error", "sum_absolute_error", "sum_squared_error", "sum_truth", "sum_squared_truth")
TYPES = dict.fromkeys(KEYS, "str") | dict.fromkeys(COUNTS, "int32") | dict.fromkeys(SUMS, "float64")
