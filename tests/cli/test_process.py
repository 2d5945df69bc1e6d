"""What only a real process shows: pipes, terminals, signals and imports."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from ebshrink.cli import main

EBSHRINK = [sys.executable, "-m", "ebshrink"]
pytestmark = pytest.mark.usefixtures("folder")


def imported_by(*arguments):
    run = subprocess.run([sys.executable, "-X", "importtime", *EBSHRINK[1:], *arguments], capture_output=True)
    assert run.returncode == 0
    return {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}


def test_only_the_needed_libraries_load():
    assert imported_by("--help").isdisjoint({"numpy", "scipy", "pyarrow", "fastapi"})
    loaded = imported_by("estimate", "i*.csv", "-o", "out.csv")
    assert "pyarrow" in loaded
    assert loaded.isdisjoint({"pandas", "matplotlib", "fastapi", "openpyxl", "dask", "fsspec", "pyarrow.fs"})


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_pipe_gives_what_a_file_does(command, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    run = subprocess.run([*EBSHRINK, "estimate", "-"], input=Path("in.csv").read_bytes(), capture_output=True)
    assert (run.returncode, run.stdout.decode(), run.stderr.decode()) == command("in.csv")


def test_a_closed_pipe_ends_it_quietly():
    with subprocess.Popen([*EBSHRINK, "estimate", "in.csv"], stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_a_redirected_input_is_not_overwritten():
    with Path("in.csv").open() as input:
        run = subprocess.run([*EBSHRINK, "estimate", "-", "-o", "in.csv"], stdin=input, capture_output=True)
    assert run.returncode == 1
    assert b"would overwrite the input" in run.stderr


def test_a_terminal_shows_progress():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    with subprocess.Popen([*EBSHRINK, "estimate", "in.csv", "-o", "out.csv"], stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while text := os.read(screen, 4096):
                shown += text
    os.close(screen)
    assert b"Reading and fitting" in shown
    assert b"/400" in shown


@contextlib.contextmanager
def waiting_for_input(folder, on_hangup=signal.SIG_DFL):
    arguments = [*EBSHRINK, "estimate", "-", "-o", "out.csv"]
    with subprocess.Popen(
        arguments, stdin=PIPE, preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup)
    ) as process:
        while process.poll() is None and not list(folder.glob(".*.partial")):
            time.sleep(0.02)
        # Python would not see a signal that came in the instant before it began to read.
        time.sleep(0.3)
        yield process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_file(folder, number):
    with waiting_for_input(folder) as process:
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


def test_nohup_is_respected(folder):
    with waiting_for_input(folder, signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(Path("in.csv").read_bytes())
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("unbuffered", "options"),
    [("1", []), ("", []), ("1", ["--format", "json"]), ("", ["-o", "out.xlsx"]), ("", ["-o", "out.parquet"])],
)
def test_a_full_disk_is_one_plain_error(folder, unbuffered, options):
    with Path("redirected").open("wb") as output:
        run = subprocess.run(
            [*EBSHRINK, "estimate", "in.csv", *options],
            stdout=output,
            stderr=PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        )
    assert (run.returncode, run.stderr) == (3, b"ebshrink: error: File too large\n")
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "redirected"]


def test_the_program_ends_before_python_shuts_down_under_arrows_threads():
    # The abort itself is a race, lost in a few runs of a hundred. Shutdown starts with the exit handlers.
    script = "import atexit, os; atexit.register(os.abort); import ebshrink.__main__"
    run = subprocess.run([sys.executable, "-c", script, "estimate", "in.csv", "--z", "nope"], stderr=PIPE)
    assert run.returncode == 1
    assert b"there is no column 'nope'" in run.stderr


def test_help_lists_the_priors_and_a_wrong_option_exits_2(capsys):
    for arguments, code in [(["estimate", "--help"], 0), (["estimate", "in.csv", "--nope"], 2)]:
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        assert exit.value.code == code
    assert "horseshoe" in capsys.readouterr().out


def test_serve_passes_on_only_what_was_given(monkeypatch):
    calls = []
    monkeypatch.setattr("ebshrink.api.server.serve", lambda **settings: calls.append(settings))
    assert main(["serve", "--port", "9"]) == 0
    assert calls == [{"host": None, "port": 9, "workers": None}]
