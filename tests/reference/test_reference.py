"""A stored fill by `auto`, so that no change of its estimates goes unnoticed.

After a change that is meant, write it anew: `python -m tests.reference.test_reference`.
"""

from pathlib import Path

import numpy as np
import pytest

import mcweather
from mcweather.simulation.network import simulate

STORED = Path(__file__).with_name("auto.npz")
# With weeks of history the holdouts share the fit; with a few days they get their own.
CASES = {
    "history": ({"stations": 10, "days": 27, "seed": 3}, "2025-04-24T00:10"),
    "short": ({"stations": 8, "days": 9, "seed": 4, "step_minutes": 60}, None),
}
EXACT, CLOSE = ("_status", "_qc", "_reason", "_method"), ("", "_standard_error")


def filled(case):
    """Each field of the result; the values only where they are estimates."""
    network, start = CASES[case]
    data = simulate(**network).observed
    result = mcweather.fill(data, start=start)
    fields = {f"{name}{suffix}": result[f"{name}{suffix}"].values for name in data for suffix in EXACT}
    for name in data:
        estimated = np.isin(fields[f"{name}_status"], (1, 2))
        fields |= {f"{name}{suffix}": result[f"{name}{suffix}"].values[estimated].astype("f4") for suffix in CLOSE}
    return fields


@pytest.mark.parametrize("case", CASES)
def test_auto_gives_the_stored_fill(case):
    stored = np.load(STORED)
    for field, found in filled(case).items():
        expected = stored[f"{case}/{field}"]
        if field.endswith(EXACT):
            np.testing.assert_array_equal(found, expected, field)
            continue
        # The solvers work in single precision, whose last digits depend on the processor.
        error = stored[f"{case}/{field.removesuffix('_standard_error')}_standard_error"]
        np.testing.assert_allclose(found, expected, rtol=0, atol=0.02 * error.mean(), err_msg=field)


if __name__ == "__main__":
    np.savez_compressed(STORED, **{f"{case}/{name}": field for case in CASES for name, field in filled(case).items()})
