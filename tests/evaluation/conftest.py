import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d


@pytest.fixture
def weather(network):
    """Hourly temperatures with a daily cycle, and anomalies of rank 3."""

    def build(days=9, stations=12, **others):
        rng, hours = np.random.default_rng(0), np.arange(24 * days)
        patterns = gaussian_filter1d(rng.normal(size=(len(hours), 3)), 3, axis=0) @ rng.normal(size=(3, stations))
        noise = 0.05 * rng.normal(size=patterns.shape)
        values = 15 + 4 * np.sin(hours * np.pi / 12)[:, None] + patterns + noise
        return network(step="1h", air_temperature=values, **{name: make(values) for name, make in others.items()})

    return build
