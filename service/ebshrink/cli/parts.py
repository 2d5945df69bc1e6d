"""`ebshrink estimate` on Dask: any number of files in, a folder of Parquet parts out."""

import argparse
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from ebshrink.cli.destinations import path_or_stdout, refuse_overlap, whole_file, write_summary
from ebshrink.cli.terminal import progress, say, say_result
from ebshrink.cluster.files import shrink_files
from ebshrink.cluster.folder import publish, staging_in
from ebshrink.cluster.inputs import find_files
from ebshrink.cluster.runner import connected
from ebshrink.core.errors import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TableOptions


def run_in_parts(
    arguments: argparse.Namespace, options: TableOptions, read: Mapping[str, Path | IO[bytes]]
) -> None:
    if arguments.report:
        raise InputError("--report needs all the rows in memory: run it on one file, with --prior FIT.json")
    files, folder = find_files(arguments.inputs), _output_folder(arguments, options)
    summary_file = path_or_stdout(arguments.summary) if arguments.summary else None
    if summary_file:
        for file in files:
            refuse_overlap({f"the input {file.name}": file.path, **read}, {"--summary": summary_file})

    with ExitStack() as stack:
        staging = stack.enter_context(staging_in(folder, files)) if folder else None
        sink = stack.enter_context(whole_file(summary_file)) if summary_file else None
        with connected(arguments.scheduler, partial(progress, unit="B"), say) as runner:
            shrunk = shrink_files(runner, files, staging, options)
        if sink:
            write_summary(shrunk.summary, sink)
            sink.flush()
        if staging:
            publish(staging, shrunk.parts, shrunk.rows)
    say_result(shrunk.used, shrunk.summary)


def _output_folder(arguments: argparse.Namespace, options: TableOptions) -> Path | None:
    """None when only the fit is wanted."""
    output = arguments.output
    if output is None and options.outputs == "" and options.quantiles is None:
        return None
    others = tuple(end for name, each in FORMATS.items() if name != "parquet" for end in each.extensions)
    names_a_file = output in (None, "", "-") or Path(output).is_file() or output.lower().endswith(others)
    if names_a_file or arguments.format not in (None, "parquet"):
        raise InputError("on Dask the output is Parquet parts: pass -o FOLDER/, or --outputs= to fit only")
    return Path(output)
