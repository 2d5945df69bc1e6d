"""`ebshrink estimate` on Dask: any number of files in, a folder of Parquet parts out."""

import argparse
from contextlib import ExitStack
from functools import partial

from ebshrink.cli.destinations import STANDARD, finish, whole_file, write_summary
from ebshrink.cli.terminal import progress, say, say_result
from ebshrink.cluster.files import shrink_files
from ebshrink.cluster.folder import publish, staging_in
from ebshrink.cluster.joint import shrink_long_files
from ebshrink.cluster.runner import connected
from ebshrink.core.request.errors import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.locations import Location, ends_in_slash, locate
from ebshrink.tables.options import TableOptions


def run_in_parts(
    arguments: argparse.Namespace, options: TableOptions, files: list[InputFile], fits_only: bool
) -> None:
    for flag, value in {"--report": arguments.report, "--total": options.total, "--arm": options.arm}.items():
        if value:
            raise InputError(f"{flag} needs all the rows in memory: run it with -o FILE and no --scheduler")
    with ExitStack() as stack:
        staging = None if fits_only else stack.enter_context(staging_in(_output_folder(arguments), files))
        sink = stack.enter_context(whole_file(locate(arguments.summary))) if arguments.summary else None
        paths = {file.path: f"the input {file.path}" for file in files}
        if staging:
            paths[staging] = f"the output folder {staging.parent}"
        with connected(arguments.scheduler, paths, partial(progress, unit="B"), say) as runner:
            shrink = shrink_long_files if options.is_joint else shrink_files
            shrunk = shrink(runner, files, staging, options)
        if sink:
            write_summary(shrunk.summary, sink)
            finish([sink])
        if staging:
            publish(staging, shrunk.parts, shrunk.rows, shrunk.summary)
    say_result(shrunk.used, shrunk.summary)


def _output_folder(arguments: argparse.Namespace) -> Location:
    output = locate(arguments.output or "-")
    others = tuple(end for name, each in FORMATS.items() if name != "parquet" for end in each.extensions)
    has_extension = output.name.lower().endswith(others) and not ends_in_slash(arguments.output)
    if output != STANDARD and output.is_file() and ends_in_slash(arguments.output):
        raise InputError(f"{output} is a file, so it cannot be the output folder: choose another name")
    names_a_file = output == STANDARD or output.is_file() or has_extension
    if names_a_file or arguments.format not in (None, "parquet"):
        raise InputError("on Dask the output is Parquet parts: pass -o FOLDER/, or --outputs= to fit only")
    return output
