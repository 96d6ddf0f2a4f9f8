"""What an archive's manifest says, for the tests."""

import pandas as pd

from mcweather.outputs.manifest import read_manifest


def current_files(folder):
    return [folder / entry.path for entry in read_manifest(folder).current.values() if entry.path]


def provisional_months(folder):
    return [pd.Period(x.month, "M") for x in read_manifest(folder).current.values() if x.state == "provisional"]
