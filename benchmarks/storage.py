"""The bytes that a value takes in each database, and the time to read a month of one series from the view `series`.

    python benchmarks/storage.py [STATIONS [DAYS]]

The network is the demo's, delivered in daily files and filled by IDW. It needs PostgreSQL's server binaries.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

sys.path.append(str(Path(__file__).resolve().parents[1]))
from mcweather.config import load_config
from mcweather.pipeline.night import run_night
from mcweather.simulation.demo import prepare_demo
from tests.postgres import throwaway_postgres

MONTH = (
    "SELECT time, value, status, standard_error FROM series WHERE network = 'demo' AND station = 'S003' "
    "AND variable = 'air_temperature' AND time > :start ORDER BY time"
)


def measure(folder: Path, url: str | None, stations: int, days: int) -> None:
    config = prepare_demo(folder, stations=stations, days=days)
    text = config.read_text().replace("step_minutes = 10", 'step_minutes = 10\nmethod = "idw"\nholdouts = false')
    if url:
        os.environ["BENCHMARK_DATABASE"] = url
        text = text.replace('database = "mcweather.db"', 'database_env = "BENCHMARK_DATABASE"')
    config.write_text(text)
    network = load_config(config).network()
    began = time.perf_counter()
    summary = run_night(network)
    night = time.perf_counter() - began
    engine = sa.create_engine(network.database_url().replace("postgresql:", "postgresql+psycopg2:"))
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        values, readings = (
            connection.exec_driver_sql(f"SELECT count(*) FROM {view}").scalar_one()
            for view in ("series", "observation_history")
        )
        if url:
            connection.exec_driver_sql("VACUUM ANALYZE")
            own = "FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"
            size = connection.exec_driver_sql(f"SELECT sum(pg_total_relation_size(oid)) {own}").scalar_one()
        else:
            size = (folder / "mcweather.db").stat().st_size
        start, seconds = f"{summary.end - 30 * (network.step * 144):%Y-%m-%d %H:%M:%S}", []
        for _ in range(30):
            began = time.perf_counter()
            rows = connection.execute(sa.text(MONTH), {"start": start}).all()
            seconds.append(time.perf_counter() - began)
    engine.dispose()
    print(
        f"{engine.name}: {size / values:.1f} bytes a value of the series, {size / readings:.1f} a reading; "
        f"the first run {night:.1f} s; "
        f"{len(rows):,} rows of one series in {1000 * min(seconds):.1f} ms"
    )


if __name__ == "__main__":
    stations, days = (*map(int, sys.argv[1:]), *(50, 14)[len(sys.argv) - 1 :])
    with tempfile.TemporaryDirectory() as folder, throwaway_postgres() as server:
        measure(Path(folder, "sqlite"), None, stations, days)
        measure(Path(folder, "postgresql"), server.create_database(), stations, days)
