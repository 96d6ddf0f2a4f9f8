"""A simulated network as a service would hold it, and a way to compare what two services made of it."""

import xarray as xr

from mcweather.config import load_config
from mcweather.pipeline.stored import open_store
from mcweather.simulation.network import simulate
from mcweather.store import series


def write_network(folder, settings="", *, head="", **simulation):
    """Write a config for the network "sim", its station list and its drop folder. Returns the config's path."""
    simulated = simulate(**simulation)
    (folder / "incoming").mkdir(parents=True)
    simulated.stations.to_csv(folder / "stations.csv", index=False)
    simulated.observed.reset_coords(drop=True).to_dataframe().to_csv(folder / "incoming" / "all.csv")
    config = folder / "mcweather.toml"
    inputs = 'stations = "stations.csv"\nsources = [{kind = "files", path = "incoming"}]'
    config.write_text("\n".join([head, "[networks.sim]", inputs, settings]))
    return config


def stored_series(config, network="sim"):
    """Every value and flag."""
    with open_store(load_config(config).network(network)) as store:
        return without_runs(series.read_result(store, *series.extent(store)))


def without_runs(result):
    """Their numbers depend on how many runs it took."""
    return result.drop_vars([name for name in result if name.endswith("_run")])


def assert_same_series(one, other, network="sim"):
    xr.testing.assert_equal(stored_series(one, network), stored_series(other, network))
