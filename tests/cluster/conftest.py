import numpy as np
import pandas as pd
import pytest

from ebshrink.cli import main
from ebshrink.cluster import files
from ebshrink.cluster.pieces import Sizes


@pytest.fixture(scope="session")
def make_rows():
    def make(count, seed=0):
        random = np.random.default_rng(seed)
        s = random.uniform(0.5, 1.5, count)
        z = random.laplace(0, 3, count) * (random.random(count) < 0.3) + random.normal(0, s)
        return pd.DataFrame({"id": np.arange(count), "beta": z, "se": s})

    return make


@pytest.fixture
def rows(make_rows):
    return make_rows(6000)


@pytest.fixture
def folder(tmp_path, monkeypatch, rows):
    """The working folder, holding the rows as parts/0.parquet to parts/2.parquet."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    for index in range(3):
        rows[2000 * index : 2000 * (index + 1)].to_parquet(f"parts/{index}.parquet", index=False)
    return tmp_path


@pytest.fixture
def small_blocks(monkeypatch):
    """Cuts small files as finely as huge ones are cut."""
    monkeypatch.setattr(files, "SIZES", Sizes(rows=300, text=20_000, blocks_in_a_piece=2))


@pytest.fixture
def command(capsys):
    """Run `ebshrink estimate` in this process, for its exit code and messages."""

    def run(*arguments):
        return main(["estimate", *map(str, arguments)]), capsys.readouterr().err

    return run
