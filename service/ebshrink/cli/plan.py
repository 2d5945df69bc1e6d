"""`ebshrink plan`: a saved prior and some designs in, a small table out."""

import argparse
import csv
import io
import math
from contextlib import ExitStack
from typing import Any

import ebshrink
from ebshrink.cli.destinations import finish, format_of, refuse_overlap, whole_file, write_summary
from ebshrink.cli.priors import prior_file, read_prior
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.options import PlanRequest
from ebshrink.core.request.results import Planned
from ebshrink.tables.errors import listed
from ebshrink.tables.locations import locate
from ebshrink.tables.request import parse_typed_prior, typed_numbers

_PICTURES = (".png", ".svg", ".pdf")


def run(arguments: argparse.Namespace) -> None:
    file, output = prior_file(arguments.prior), locate(arguments.output or "-")
    written = {"the output": output} | ({"--plot": locate(arguments.plot)} if arguments.plot else {})
    refuse_overlap({"the --prior file": file} if file else {}, written)
    if (format := arguments.format or format_of(output)) not in ("csv", "tsv", "json"):
        raise InputError(f"a plan is written as csv, tsv or json, and not {format}")
    if arguments.plot and written["--plot"].suffix.lower() not in _PICTURES:
        raise InputError(f"--plot: the file's name must end in {', '.join(_PICTURES)}")
    keywords = {name: getattr(arguments, name) for name in declared(PlanRequest)}
    for name, entry in declared(PlanRequest).items():
        if entry.kind is Kind.NUMBERS and keywords[name] is not None:
            keywords[name] = typed_numbers(keywords[name], name)
    keywords["prior"] = _prior_in(read_prior(file) if file else arguments.prior, arguments.group)
    plan = ebshrink.plan(**keywords)
    with ExitStack() as stack:
        sinks = {role: stack.enter_context(whole_file(path)) for role, path in written.items()}
        if format == "json":
            write_summary(plan.to_dict(), sinks["the output"])
        else:
            sinks["the output"].write(_as_text(plan, "," if format == "csv" else "\t"))
        if arguments.plot:
            plan.plot().savefig(sinks["--plot"], format=written["--plot"].suffix[1:].lower(), dpi=150)
        finish(sinks.values())


def _prior_in(text: str, group: str | None) -> Any:
    given = parse_typed_prior(text.strip())
    if not isinstance(groups := given.get("groups"), list):
        if group is not None:
            raise InputError("--group: the prior is not one of several groups")
        return given.get("prior", given)
    priors = {str(each.get("group")): each.get("prior") for each in groups if isinstance(each, dict)}
    if priors.get(str(group)) is None:
        fault = "holds one for each group" if group is None else f"has none for {quoted(group)}"
        raise InputError(f"--prior {fault}. Choose with --group, from {listed(list(priors))}")
    return priors[str(group)]


def _as_text(plan: Planned, separator: str) -> bytes:
    def cell(value: object) -> object:
        if not isinstance(value, float):
            return value
        return "" if math.isnan(value) else f"{value:.0f}" if value.is_integer() else f"{value:.6g}"

    columns, text = plan.columns(), io.StringIO()
    rows = zip(*(map(cell, each.tolist()) for each in columns.values()), strict=True)
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([list(columns), *rows])
    return text.getvalue().encode()
