from types import SimpleNamespace

import pytest
from helpers import MIDNIGHT, Quake, network, run, save, station_table
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Twenty minutes of six stations, with events across midnight and in the last seconds."""
    folder = tmp_path_factory.mktemp("scene")
    quakes = [
        Quake(MIDNIGHT - 400),
        Quake(MIDNIGHT - 3, -6, 5, 11),
        Quake(MIDNIGHT + 250, 8, 6, 5),
        Quake(MIDNIGHT + 587),
    ]
    stream = network(MIDNIGHT - 600, 1200, quakes)
    waveforms, stations = save(stream, folder / "waveforms"), station_table(folder / "stations.csv")
    run("detect", waveforms, "--stations", stations, "--workers", 1, "-o", folder / "catalog")
    return SimpleNamespace(
        quakes=quakes, stream=stream, waveforms=waveforms, stations=stations, catalog=folder / "catalog"
    )
