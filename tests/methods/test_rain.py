import numpy as np
import pytest
import xarray as xr

import mcweather


@pytest.mark.parametrize("shared", [0.1, 0.9])
def test_rain_keeps_its_total_and_its_dry_hours_however_little_the_gauges_share(network, shared):
    rng, shape = np.random.default_rng(0), (24 * 120, 12)
    weather = shared**0.5 * rng.normal(size=(shape[0], 1)) + (1 - shared) ** 0.5 * rng.normal(size=shape)
    rain = (3 * (weather - 1.5).clip(0)).round(1)
    hidden = (np.arange(shape[0])[:, None] // 24 + 3 * np.arange(shape[1])) % 10 < 2
    data = network(step="1h", start="2024-01-01 01:00", precipitation_amount=rain)
    found = mcweather.fill(data.where(xr.DataArray(~hidden, dims=("time", "station")))).precipitation_amount.values
    assert found[hidden].sum() == pytest.approx(rain[hidden].sum(), rel=0.12)
    assert np.mean(found[hidden & (rain == 0)] == 0) > 0.93
