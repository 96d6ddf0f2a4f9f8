"""The quality checks, and the list of gaps.

`checks` runs them all. Single readings are judged by `frozen`, `jumps` and `consistency`. `sensors` searches for
faults: `clocks` and `gauges` find those of their kind, `climates` sensors that were never right, `shifts` those that
changed for days or weeks, and `neighbours` those that are far off for hours. `known` carries on what earlier nights
found. `troubles` and `account` turn a result into the stations that need a visit.
"""
