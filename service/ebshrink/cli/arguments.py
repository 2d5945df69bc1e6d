"""The command line's grammar."""

import argparse
import re
from dataclasses import fields
from typing import Any, NoReturn

from ebshrink import __version__
from ebshrink.cli.terminal import flag_of
from ebshrink.core.request.options import PlanRequest
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TYPED_OPTIONS, TableOptions, TypedOption, as_typed


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        # Before Python 3.14, argparse takes the -1e-3 of `--mode -1e-3` for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        # It repeats the arguments at fault, and a URL may hold a password.
        super().error(re.sub(r"://.*", "://…", message, flags=re.DOTALL))

    def format_help(self) -> str:
        if self.prog.endswith("estimate"):  # the lists load SciPy, so only this help waits for them
            from ebshrink.core.outputs.registry import OUTPUTS
            from ebshrink.core.priors.families.registry import FAMILIES

            self.epilog = f"Priors: auto, {', '.join(FAMILIES)}. Outputs: {', '.join(OUTPUTS)}."
        return super().format_help()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ebshrink", description="Empirical-Bayes shrinkage of many noisy estimates.")
    parser.add_argument("--version", action="version", version=f"ebshrink {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    estimate = commands.add_parser(
        "estimate",
        help="add shrunken estimates to a table",
        usage="ebshrink estimate INPUT... [-o OUTPUT] [options]",
        description="Fit a prior to a table's estimates, and write the table with posterior columns added. "
        "The columns of DESeq2, limma, PLINK and other common tools are recognised.",
    )
    estimate.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="Delimited text (gzipped too), JSON Lines, Parquet, Arrow or xlsx; - reads a pipe. "
        "Several files, a pattern or a folder are fitted together. Any path may be a URL, as s3://BUCKET/KEY.",
    )
    estimate.add_argument(
        "-o",
        "--output",
        help="Default: CSV on standard output. FOLDER/ gets Parquet parts, from input of any size, on Dask.",
    )
    estimate.add_argument(
        "--format",
        choices=FORMATS,
        metavar="NAME",
        help=f"{', '.join(FORMATS)}. Default: from the extension.",
    )
    estimate.add_argument("--summary", metavar="FIT.json", help="Save the fit, for --prior.")
    estimate.add_argument("--report", metavar="REPORT.html", help="Save a report with plots.")
    estimate.add_argument("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    for name, option in TYPED_OPTIONS.items():
        _add_option(estimate, name, option)

    plan = commands.add_parser(
        "plan",
        help="say what an experiment of each size is worth",
        usage="ebshrink plan --prior FIT.json (--s A,B | --sd NUMBER --sample-size A,B) [options]",
        description="From the prior of past experiments' lifts: where the bar for shipping should stand, and "
        "what each design gains under that rule and under a significance test.",
    )
    plan.add_argument(
        "--prior",
        required=True,
        metavar="FIT.json",
        help="A --summary file, a Parquet or Arrow output, or a prior's JSON.",
    )
    plan.add_argument("--group", metavar="NAME", help="Whose prior, if that file has groups.")
    for each in fields(PlanRequest):
        if each.name != "prior":
            _add_option(plan, each.name, as_typed(each))
    plan.add_argument("-o", "--output", help="Default: CSV on standard output.")
    plan.add_argument("--format", choices=("csv", "tsv", "json"), help="Default: from the extension.")
    plan.add_argument(
        "--plot", metavar="PLAN.png", help="Draw the gain against the size, as PNG, SVG or PDF."
    )

    serve = commands.add_parser(
        "serve",
        help="run the HTTP service",
        description="Run the HTTP service. Every setting is also an environment variable, as EBSHRINK_PORT.",
    )
    serve.add_argument("--host", help="Default: 127.0.0.1.")
    serve.add_argument("--port", type=int, help="Default: 8000.")
    serve.add_argument("--workers", type=int, metavar="N", help="Large requests at once. Default: 1.")
    return parser


def _add_option(parser: argparse.ArgumentParser, name: str, option: TypedOption) -> None:
    flag, metavar, description = flag_of(name), option.metavar, option.description
    if name == "prior":
        metavar, description = (
            "NAME_OR_FILE",
            "A family, auto, JSON, a --summary file, or a Parquet or Arrow output.",
        )
        description += " Default: point_laplace, normal_scale_mixture with df, and beta or gamma for counts."
    if option.type is bool:
        parser.add_argument(flag, action="store_true", help=description)
        return
    if option.default is not None:
        description += f" Default: {option.default}."
    parser.add_argument(flag, type=option.type, default=option.default, metavar=metavar, help=description)


def table_options(arguments: argparse.Namespace) -> TableOptions:
    return TableOptions(**{name: getattr(arguments, name) for name in TYPED_OPTIONS})
