"""`ebshrink estimate`: paths and pipes around the table functions."""

import argparse
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace

from ebshrink.cli.arguments import table_options
from ebshrink.cli.destinations import STANDARD, finish, format_of, refuse_overlap, whole_file, write_summary
from ebshrink.cli.priors import prior_file, read_prior
from ebshrink.cli.terminal import as_flags, progress, say_result
from ebshrink.core.request.errors import InputError
from ebshrink.tables.inputs import InputFile, find_files, is_pattern, labelled
from ebshrink.tables.joining import read_joined
from ebshrink.tables.locations import Location, ends_in_slash, locate
from ebshrink.tables.metadata import FINISHED
from ebshrink.tables.options import FILES, TableOptions
from ebshrink.tables.shrink import Shrunk, shrink_table
from ebshrink.tables.writing import write_table

_TEXT_FORMATS = ("csv", "tsv", "json")
# Files of this size in all fit in memory, however they are compressed.
_SMALL_INPUT_BYTES = 2**25


def run(arguments: argparse.Namespace) -> None:
    _unwind_on_signals()
    first = locate(arguments.inputs[0])
    names_many = len(arguments.inputs) > 1 or is_pattern(first) or first.is_dir()
    are_conditions = arguments.conditions == FILES
    files = find_files(arguments.inputs) if are_conditions or names_many else []
    if are_conditions or len(files) > 1:
        files = labelled(files)
    read = {f"the input {file.name}": file.path for file in files} or {"the input": first}
    options = table_options(arguments)
    if saved := prior_file(arguments.prior):
        read["the --prior file"] = saved
        options = replace(options, prior=read_prior(saved))
    extras = {"--summary": arguments.summary, "--report": arguments.report}
    written = {option: locate(name) for option, name in extras.items() if name}

    fits_only = arguments.output is None and arguments.outputs == "" and arguments.quantiles is None
    is_large = sum(file.size for file in files) > _SMALL_INPUT_BYTES and not options.are_arms
    if arguments.scheduler is not None or _writes_folder(arguments, files) or (fits_only and is_large):
        from ebshrink.cli.parts import run_in_parts

        if not fits_only and arguments.output:
            written[f"the output folder's {FINISHED}"] = locate(arguments.output) / FINISHED
        refuse_overlap(read, written)
        run_in_parts(arguments, options, files or find_files(arguments.inputs), fits_only)
        return
    if not (fits_only and files):
        written = {"the output": locate(arguments.output or "-"), **written}
    refuse_overlap(read, written)
    _run_in_memory(arguments, options, first, files, written)


def _unwind_on_signals() -> None:
    """So that no partial file stays behind. A signal that is ignored, as under nohup, stays ignored."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP", "SIGXCPU") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))


def _writes_folder(arguments: argparse.Namespace, files: list[InputFile]) -> bool:
    if arguments.output in (None, "-"):
        return False
    path = locate(arguments.output)
    is_bare_name = not (path.suffix or path.exists() or arguments.format not in (None, "parquet"))
    return ends_in_slash(arguments.output) or path.is_dir() or (bool(files) and is_bare_name)


def _run_in_memory(
    arguments: argparse.Namespace,
    options: TableOptions,
    first: Location,
    files: list[InputFile],
    written: dict[str, Location],
) -> None:
    output = written.get("the output")
    format = arguments.format or format_of(output or STANDARD)
    to_terminal = output == STANDARD and sys.stdout.isatty()
    if to_terminal and format not in _TEXT_FORMATS:
        raise InputError(f"{format} is not text: pass -o FILE, or redirect the output")

    with ExitStack() as stack:
        # Opened first, so that a wrong folder fails before the work. All are renamed at the end.
        sinks = {role: stack.enter_context(whole_file(path)) for role, path in written.items()}
        with progress("Reading and fitting"):
            shrunk, title = _shrink(first, files, options)
        if "--report" in sinks:
            with progress("Drawing the report"):
                sinks["--report"].write(shrunk.report(title, wording=as_flags).encode(errors="replace"))
        answers = shrunk.answers()
        if output is None:
            summary = shrunk.summary()
        elif to_terminal:  # the rows are their own progress
            summary = write_table(shrunk, format, sinks["the output"])
        else:
            with progress("Writing", shrunk.source.table.num_rows) as advance:
                summary = write_table(shrunk, format, sinks["the output"], advance)
        if "--summary" in sinks:
            write_summary(summary, sinks["--summary"])
        finish(sinks.values())
    say_result(shrunk.used, summary, answers)


def _shrink(first: Location, files: list[InputFile], options: TableOptions) -> tuple[Shrunk, str]:
    """The result, and a title for its report."""
    if files:
        title = files[0].path.name + (f" and {len(files) - 1:,} more" if files[1:] else "")
        return shrink_table(read_joined(files, lambda file: file.path.read_bytes(), options), options), title
    if first == STANDARD:
        return shrink_table(sys.stdin.buffer.read(), options), "Standard input"
    return shrink_table(first.read_bytes(), options), first.name
