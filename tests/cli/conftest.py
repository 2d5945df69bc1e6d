import numpy as np
import pytest

from ebshrink.cli import main


@pytest.fixture
def rows():
    random = np.random.default_rng(1)
    s = random.uniform(0.5, 1.5, 400)
    return random.laplace(0, 3, 400) * (random.random(400) < 0.4) + random.normal(0, s), s


@pytest.fixture
def folder(tmp_path, monkeypatch, rows):
    """The working folder, holding in.csv."""
    lines = [
        f"g{row},{'ab'[row % 2]},{z},{s},{5 + row % 3}" for row, (z, s) in enumerate(zip(*rows, strict=True))
    ]
    (tmp_path / "in.csv").write_text("\n".join(["id,arm,beta,se,dof", *lines, ""]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(capsys):
    """Run `ebshrink estimate` in this process, for its exit code, output and messages."""

    def run(*arguments):
        code = main(["estimate", *map(str, arguments)])
        return (code, *capsys.readouterr())

    return run
