"""A file has one encoding, however long it is."""

import tracemalloc

import pytest

from mcweather.errors import InputError
from mcweather.sources.formats import delimited

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_unicode_longer_than_a_block(read, table, encoding):
    content = ("\ufeff" + table([1.5] * 140_000, start="2020-01-01", station="Zürich").replace("\n", "\r\n")).encode(
        encoding
    )
    assert len(content) > delimited.BLOCK
    data = read(content).data
    assert data.station.item() == "Zürich"
    assert data.air_temperature.count() == 140_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_a_block_may_end_anywhere(read, table, monkeypatch, encoding):
    content = (table([1.5] * 4) + "2024-06-01 00:10,Œuf-Liège,2.5\n" * 3).encode(encoding)
    for block in range(60, 100):
        monkeypatch.setattr(delimited, "BLOCK", block)
        assert read(content).data.station.values.tolist() == ["a", "Œuf-Liège"]


def test_later_blocks_are_not_guessed_again(read, table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 200)
    content = table([1.5] * 50, station="Liège").encode() + "2024-06-02 00:10,Liège,2.5\n".encode("windows-1252")
    with pytest.raises(InputError, match="not text in one encoding"):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_file_is_never_held_whole(write, table, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "BLOCK", 2**16)
    path = write((table([1.5]) + "2024-06-01 00:10,a,1.5\n" * 400_000 + "2024-06-01 00:10,é,1\n").encode(encoding))
    tracemalloc.start()
    try:
        found = delimited.text_table(path, "data.csv", None, lambda cells: ("time" in cells,))
        rows = sum(len(batch.rows) for batch in found.batches())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == 400_002
    assert peak < path.stat().st_size / 4
