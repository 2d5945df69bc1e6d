"""`ebshrink estimate`: paths and pipes around the table functions."""

import argparse
import glob
import os
import re
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from ebshrink.cli.arguments import table_options
from ebshrink.cli.destinations import format_of, path_or_stdout, refuse_overlap, whole_file, write_summary
from ebshrink.cli.terminal import progress, say_result
from ebshrink.core.errors import InputError
from ebshrink.core.families.registry import FAMILIES
from ebshrink.tables.decoding import decode
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from ebshrink.tables.writing import write_table

_TEXT_FORMATS = ("csv", "tsv", "json")


def run(arguments: argparse.Namespace) -> None:
    # Unwind, so that no partial file stays behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    read: dict[str, Path | IO[bytes]] = {}
    options = table_options(arguments)
    if prior_file := _prior_file(options.prior):
        read["the --prior file"] = prior_file
        options = replace(options, prior=_read_prior(prior_file))
    if _needs_dask(arguments):
        from ebshrink.cli.parts import run_in_parts

        run_in_parts(arguments, options, read)
    else:
        _run_in_memory(arguments, options, read)


def _needs_dask(arguments: argparse.Namespace) -> bool:
    (first, *others), output = arguments.inputs, arguments.output
    is_pattern = glob.escape(first) != first and not os.path.lexists(first)
    to_folder = output and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    return bool(others or is_pattern or Path(first).is_dir() or to_folder or arguments.scheduler is not None)


def _run_in_memory(
    arguments: argparse.Namespace, options: TableOptions, read: dict[str, Path | IO[bytes]]
) -> None:
    source: Path | IO[bytes] = sys.stdin.buffer if arguments.inputs == ["-"] else Path(arguments.inputs[0])
    read = {"the input": source, **read}
    output = None if arguments.output is None else Path(arguments.output)
    written = {"the output": path_or_stdout(output)}
    extras = {"--summary": arguments.summary, "--report": arguments.report}
    written |= {option: path_or_stdout(path) for option, path in extras.items() if path}
    if list(written.values()).count(sys.stdout.buffer) > 1:
        raise InputError("only one of the output, --summary and --report can go to standard output")
    refuse_overlap(read, written)
    format = arguments.format or format_of(output)
    to_terminal = written["the output"] is sys.stdout.buffer and sys.stdout.isatty()
    if to_terminal and format not in _TEXT_FORMATS:
        raise InputError(f"{format} is not text: pass -o FILE, or redirect the output")

    with ExitStack() as stack:
        # Opened first, so that a wrong folder fails before the work. All are renamed at the end.
        sinks = {role: stack.enter_context(whole_file(file)) for role, file in written.items()}
        with progress("Reading and fitting"):
            shrunk = shrink_table(source.read_bytes() if isinstance(source, Path) else source.read(), options)
        if "--report" in sinks:
            with progress("Drawing the report"):
                title = source.name if isinstance(source, Path) else "Standard input"
                sinks["--report"].write(shrunk.report(title).encode(errors="replace"))
        if to_terminal:  # the rows are their own progress
            summary = write_table(shrunk, format, sinks["the output"])
        else:
            with progress("Writing", shrunk.source.table.num_rows) as advance:
                summary = write_table(shrunk, format, sinks["the output"], advance)
        if "--summary" in sinks:
            write_summary(summary, sinks["--summary"])
        for sink in sinks.values():  # a full disk must fail before any file takes its name
            sink.flush()
    say_result(shrunk.used, summary)


def _prior_file(prior: str | None) -> Path | None:
    """A name that is neither a family nor a file is left for the core, which lists the families."""
    if prior is None or prior in ("auto", *FAMILIES) or prior.lstrip().startswith("{"):
        return None
    return None if re.fullmatch(r"[\w -]*", prior) and not Path(prior).is_file() else Path(prior)


def _read_prior(path: Path) -> str:
    text = decode(path.read_bytes())[0].decode()
    if not text.lstrip().startswith("{"):
        raise InputError(f"--prior: {path} does not hold a JSON object, such as --summary saves")
    return text
