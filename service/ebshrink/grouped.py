"""One prior for each group of rows. Each group gets what it would get alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ebshrink.core.arrays import Indices
from ebshrink.core.diagnostics import notices_of, row_notices
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.parsing import presented
from ebshrink.core.families.registry import DEFAULT_FAMILY
from ebshrink.core.fitting.dataset import ArrayDataset
from ebshrink.core.inference import Inference, infer, infer_each
from ebshrink.core.inputs import Table, read_labels, read_rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.notices import Notice, notice
from ebshrink.core.outputs.columns import RANKED, Scorer, running_means
from ebshrink.core.outputs.groups import rows_by_group, score_groups
from ebshrink.core.outputs.outputs import Wanted, parse_wanted
from ebshrink.core.parallel import computation
from ebshrink.core.prior import Prior, PriorLike
from ebshrink.estimation import checked_prior, fit_of, infer_table
from ebshrink.results import Fit, GroupedEstimate, GroupFit


@computation
def estimate_grouped(
    z: Any,
    s: Any,
    group: Any,
    *,
    prior: PriorLike = DEFAULT_FAMILY,
    groups: Sequence[GroupFit | Mapping[str, Any]] | None = None,
    outputs: Iterable[str] | None = None,
    level: float = 0.95,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    df: Any = None,
    parameter_intervals: bool = False,
) -> GroupedEstimate:
    """`estimate` for each label in `group`, which is also the fast way to solve many small problems.

    Labels are text or whole numbers, and come back as text. An earlier result's `groups` fixes each
    label's prior. The other arguments are those of `estimate`.
    """
    wanted = parse_wanted(outputs, level, threshold, quantiles)
    asked, table = checked_prior(prior, wanted), read_rows(z, s, df)
    labels, owner = read_labels(group, len(table.z))
    table.require_usable()
    saved = None if groups is None else saved_priors(groups, wanted)
    if saved is not None and (unknown := [index for index, label in enumerate(labels) if label not in saved]):
        reason = f"the label {quoted(labels[unknown[0]])} is not in groups"
        raise InputError(reason, "group", int((owner == unknown[0]).argmax()))
    priors = [asked if saved is None else saved[label] for label in labels]
    check_listed(priors, wanted)

    inferences, table = _infer_groups(table, owner, priors, wanted)
    scorers, names = group_scorers(inferences, wanted)
    columns, log_likelihoods = score_groups(scorers, table, owner, names)
    if ranked := [columns[name] for name in RANKED if name in columns]:
        order, spans = rows_by_group(owner, None, len(labels))
        for rows in (order[span] for span in spans):
            for column in ranked:
                column[rows] = running_means(column[rows])
    counts = [
        np.bincount(each, minlength=len(labels)) for each in (owner, table.used(owner), owner[table.exact])
    ]
    interval_level = wanted.level if parameter_intervals else None
    fits, warnings = group_fits(
        labels, inferences, log_likelihoods, np.transpose(counts), saved, interval_level
    )
    return GroupedEstimate(fits, columns, warnings)


def saved_priors(groups: Sequence[GroupFit | Mapping[str, Any]], wanted: Wanted) -> dict[str, Prior | None]:
    """Each label's checked prior, from an earlier result's `groups`."""
    if not isinstance(groups, list | tuple):
        raise InputError("must be the list `groups` of an earlier result", "groups")
    saved: dict[str, Prior | None] = {}
    for row, each in enumerate(groups):
        entry = vars(each) if isinstance(each, GroupFit) else each
        if not isinstance(entry, Mapping) or not isinstance(entry.get("group"), str | int):
            raise InputError("must be an object with a group and its prior", "groups", row)
        label, prior = str(entry["group"]), entry.get("prior")
        if label in saved:
            raise InputError(f"the label {quoted(label)} is listed twice", "groups", row)
        saved[label] = None if prior is None else checked_prior(prior, wanted, f"groups[{row}].prior")
    return saved


def check_listed(priors: Sequence[Prior | None], wanted: Wanted) -> None:
    if wanted.includes("component_probabilities"):
        sizes = {len(each.get("components") or ()) for each in priors if each is not None}
        if len(sizes) != 1 or sizes == {0}:
            raise InputError(
                "component_probabilities needs every group to list as many components", "outputs"
            )


def _infer_groups(
    table: Table, owner: Indices, priors: Sequence[Prior | None], wanted: Wanted
) -> tuple[list[Inference | None], Table]:
    """A fit for each group with a prior and a usable row, and the table with `df` taken into its s."""
    order, spans = rows_by_group(owner, table.usable, len(priors))
    z, s = table.z[order], table.s[order]
    work = {
        index: (prior, span)
        for index, (prior, span) in enumerate(zip(priors, spans, strict=True))
        if prior is not None and span.stop > span.start
    }
    if table.df is not None:
        found, wide_s = [], table.s.copy()
        for prior, span in work.values():
            inference, wide, _ = infer_table(Table(z[span], s[span], table.df[order[span]]), prior, wanted)
            found.append(inference)
            wide_s[order[span]] = wide.s
        table = replace(table, s=wide_s, df=None)
    elif priors[0] is not None and all(each is priors[0] for each in priors):
        found = infer_each(
            priors[0], [ArrayDataset(NormalRows(z[span], s[span])) for _, span in work.values()], wanted
        )
    else:
        found = [
            infer(prior, ArrayDataset(NormalRows(z[span], s[span])), wanted) for prior, span in work.values()
        ]
    return list(map(dict(zip(work, found, strict=True)).get, range(len(priors)))), table


def group_scorers(
    inferences: Sequence[Inference | None], wanted: Wanted
) -> tuple[list[Scorer | None], list[str]]:
    """Each group's scorer, and the columns that they all give."""
    names = wanted.names(prior for each in inferences if each for prior in (each.asked, each.prior))
    scorers = [each.scorer(wanted, names) if each else None for each in inferences]
    return scorers, next((each.columns for each in scorers if each), wanted.columns(names, 0))


def group_fits(
    labels: Sequence[str],
    inferences: Sequence[Inference | None],
    log_likelihoods: Any,
    counts: Any,
    saved: Mapping[str, Prior | None] | None,
    interval_level: float | None,
) -> tuple[list[GroupFit], list[Notice]]:
    """Each group's summary, and the call's warnings. A row of `counts` is all, usable and exact rows."""
    notices = iter(notices_of([each for each in inferences if each]))
    fits = []
    for label, inference, log_likelihood, (count, usable, exact) in zip(
        labels, inferences, np.asarray(log_likelihoods).tolist(), np.asarray(counts).tolist(), strict=True
    ):
        found = row_notices(count - usable - exact, exact)
        if inference:
            fit = fit_of(inference, log_likelihood, count, interval_level)
            fits.append(GroupFit(label, presented(inference.prior), fit, found + next(notices)))
        else:
            kept = None if saved is None or (prior := saved[label]) is None else presented(prior)
            fits.append(
                GroupFit(label, kept, Fit(None, False, [], count, 0), [*found, notice("empty_group")])
            )
    return fits, overall_warnings(fits, *np.sum(counts, axis=0).tolist())


def overall_warnings(fits: Sequence[GroupFit], count: int, usable: int, exact: int) -> list[Notice]:
    empty = sum(not each.fit.n_used for each in fits)
    overall = [notice("empty_group", f"{empty:,} of {len(fits):,} groups.")] if empty else []
    return row_notices(count - usable - exact, exact) + overall
