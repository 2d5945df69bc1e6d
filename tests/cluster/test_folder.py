"""A failed run never looks finished, and running again loses nothing."""

import errno
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from ebshrink.cluster import files


def contents(folder="out"):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_running_again_replaces_only_the_earlier_parts(folder, command):
    command("parts", "-o", "out/")
    Path("out/_notes.txt").write_text("mine")
    first = contents()
    assert command("parts", "-o", "out/")[0] == 0
    assert contents() == first
    assert command("parts/0.parquet", "-o", "out")[0] == 0
    assert sorted(contents()) == ["out/_SUCCESS", "out/_notes.txt", "out/part-00000.parquet"]
    assert len(pd.read_parquet("out")) == 2000


@pytest.mark.parametrize("name", ["part-00000.parquet", "mine.parquet", "_SUCCESS", "UNFINISHED.parquet"])
def test_other_peoples_results_are_left_alone(folder, command, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    code, messages = command("parts", "-o", "out/")
    assert code == 1
    assert f"{name} was not written by ebshrink" in messages
    assert contents() == {f"out/{name}": b"mine"}


def test_an_earlier_output_cannot_be_both_read_and_replaced(folder, command):
    command("parts", "-o", "out/")
    assert "would overwrite the input" in command("out", "-o", "out/", "--prefix", "again_")[1]
    assert "already has 'eb_source'" in command("out", "-o", "other/")[1]


def test_a_failure_while_writing_leaves_the_earlier_result_whole(folder, command, monkeypatch):
    command("parts/0.parquet", "-o", "out/", "--summary", "out/_fit.json")
    before, write_shard = contents(), files.write_shard

    def fill_the_disk(shard, *rest):
        if shard.name.endswith("2.parquet"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_shard(shard, *rest)

    monkeypatch.setattr(files, "write_shard", fill_the_disk)
    assert command("parts", "-o", "out/", "--summary", "out/_fit.json")[0] == 3
    assert contents() == before
    assert command("parts", "-o", "new/")[0] == 3
    assert not Path("new").exists()


def test_a_swap_that_is_cut_short_is_unreadable_until_the_next_run(folder, command, monkeypatch):
    command("parts", "-o", "out/")
    finished, rename = contents(), Path.replace

    def interrupt(path, target):
        if path.name == "part-00002":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt)
        assert command("parts", "-o", "out/")[0] == 130
    assert not Path("out/_SUCCESS").exists()
    with pytest.raises(pa.ArrowInvalid, match="UNFINISHED"):
        pd.read_parquet("out")
    assert command("parts", "-o", "out/")[0] == 0
    assert contents() == finished


def test_a_file_that_changes_during_the_run_is_named(folder, rows, command, monkeypatch):
    part_names = files.part_names
    monkeypatch.setattr(
        files, "part_names", lambda count: rows[:5].to_parquet("parts/1.parquet") or part_names(count)
    )
    assert "parts/1.parquet changed during the run" in command("parts", "-o", "out/")[1]
    assert not Path("out").exists()
