"""A real `dask scheduler` with two worker processes, all on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

import ebshrink
from ebshrink import cluster
from ebshrink.cluster import partitions


@contextmanager
def process(*arguments, **settings):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **settings) as started:
        try:
            yield started
        finally:
            started.kill()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The scheduler's address, and the workers. They work in another folder than the command."""
    home = tmp_path_factory.mktemp("cluster")
    contact = home / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared = [*loopback, "--scheduler-file", contact]
    with ExitStack() as stack:
        stack.enter_context(process("dask", "scheduler", "--port", 0, *shared, cwd=home))
        worker = ["dask", "worker", "--no-nanny", "--nthreads", 1, "--local-directory", home, *shared]
        workers = [stack.enter_context(process(*worker, cwd=home)) for _ in range(2)]
        with Client(scheduler_file=contact, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(contact.read_text())["address"], workers


def test_a_frame_uses_the_current_client(running, rows):
    with Client(running[0]):
        found = cluster.estimate(dd.from_pandas(rows, npartitions=4), "beta", "se", outputs=["s_value"])
        scored = found.frame.compute()
    expected = ebshrink.estimate(rows.beta, rows.se, outputs=["s_value"])
    assert_allclose(scored.eb_s_value, expected.posterior["s_value"], atol=1e-6)


def test_a_worker_names_a_bad_shard(running, folder, rows, command):
    rows.assign(se=-1).to_parquet("parts/1.parquet")
    code, messages = command("parts", "-o", "out/", "--scheduler", running[0])
    assert code == 1
    assert "error: parts/1.parquet: row 1, column 'se'" in messages
    assert not Path("out").exists()


@pytest.fixture
def long(folder, rows, monkeypatch):
    """The arguments for parts that each hold one condition of the same ids."""
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 2000)
    for index in range(3):
        own = rows[2000 * index : 2000 * (index + 1)]
        own.assign(id=own.id % 2000, tissue=f"t{index}").to_parquet(f"parts/{index}.parquet", index=False)
    return ["parts", "--id", "id", "--condition", "tissue"]


def test_long_files_give_what_they_give_on_one_machine(running, long, command):
    assert command(*long, "-o", "local/", "--summary", "local.json")[0] == 0
    assert command(*long, "-o", "out/", "--summary", "out.json", "--scheduler", running[0])[0] == 0
    assert command(*long, "--outputs=", "--summary", "fit.json", "--scheduler", running[0])[0] == 0
    assert pd.read_parquet("out").equals(pd.read_parquet("local"))
    assert Path("out.json").read_text() == Path("fit.json").read_text() == Path("local.json").read_text()


def test_a_worker_names_a_repeated_id(running, long, command):
    pd.read_parquet("parts/0.parquet")[7:8].to_parquet("parts/3.parquet", index=False)
    Path("fit.json").write_text(json.dumps(ebshrink.estimate_joint([[1, 2, 3]], 1).summary()))
    for prior in ([], ["--prior", "fit.json"]):
        code, messages = command(*long, *prior, "-o", "out/", "--scheduler", running[0])
        assert code == 1 and not Path("out").exists()
        assert "error: a row of parts/3.parquet repeats the id '7' in the condition 't0'" in messages


def test_workers_split_a_long_file_only_in_an_output_folder(running, long, command, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_ROWS", 1000)
    assert "needs -o FOLDER/" in command(*long, "--outputs=", "--scheduler", running[0])[1]
    assert command(*long, "-o", "out/", "--scheduler", running[0])[0] == 0
    assert pd.read_parquet("out").beta.equals(pd.read_parquet("parts").beta)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.modules['ebshrink.cluster.readiness'] = None", "cannot load ebshrink"),
        ("readiness.__version__ = '0.0.1'", "has ebshrink 0.0.1"),
        ("os.access = lambda path, mode: 'out' not in path.parts", "cannot use the output folder"),
        ("os.access = lambda path, mode: path.name != '1.parquet'", "cannot use the input"),
    ],
)
def test_an_unfit_worker_is_named_before_any_pass(running, folder, command, monkeypatch, fault, message):
    monkeypatch.setattr("ebshrink.cli.parts.shrink_files", pytest.fail)
    names = "import os, sys, ebshrink, posix; from ebshrink.cluster import readiness"
    mend = "sys.modules[readiness.__name__] = readiness; readiness.__version__ = ebshrink.__version__"
    with Client(running[0], set_as_default=False) as client:
        worker = max(client.nthreads())
        client.run(exec, f"{names}; {fault}", {}, workers=[worker])
        try:
            code, messages = command("parts", "-o", "out/", "--scheduler", running[0])
        finally:
            client.run(exec, f"{names}; {mend}; os.access = posix.access", {}, workers=[worker])
    assert code == 1
    assert f"the worker {worker} {message}" in messages
    assert not Path("out").exists()


@pytest.fixture
def many_parts(folder, make_rows):
    rows = make_rows(1_200_000)
    for index in range(24):
        rows[50_000 * index : 50_000 * (index + 1)].to_parquet(f"parts/{index}.parquet", index=False)
    return rows


def staged(pattern="part-*"):
    return list(Path("out").glob(f".ebshrink-*/{pattern}"))


def test_a_killed_command_leaves_nothing_that_looks_finished(many_parts, command):
    with process("ebshrink", "estimate", "parts", "-o", "out/"):
        wait_for(staged)
    assert not [*Path("out").glob("[!.]*"), *Path("out").rglob("*.parquet")]
    assert command("parts", "-o", "out/")[0] == 0
    assert not list(Path("out").glob(".*"))


def test_killing_a_worker_changes_nothing(running, many_parts, command):
    address, workers = running
    options = ["parts/*.parquet", "--outputs", "mean,sd,s_value"]
    assert command(*options, "-o", "local/", "--summary", "local.json")[0] == 0
    with process(
        "ebshrink", "estimate", *options, "-o", "out/", "--summary", "out.json", "--scheduler", address
    ) as run:
        # Some parts are done, and both workers are in the middle of another.
        wait_for(lambda: len(staged()) > 4 and len(staged("part-*.*")) == 2)
        workers[0].kill()
        assert not Path("out/_SUCCESS").exists()
        assert run.wait(60) == 0
    written = pd.read_parquet("out")
    assert written.id.equals(many_parts.id)
    assert written.equals(pd.read_parquet("local"))
    assert Path("out.json").read_text() == Path("local.json").read_text()
    assert not list(Path("out").glob(".*"))
