"""One prior for each group of rows. Each group gets what it would get alone."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.diagnostics import row_notices
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.fitting.dataset import ArrayDataset
from ebshrink.core.inference import Inference, infer, infer_each, notices_of
from ebshrink.core.inputs import Table, read_rows
from ebshrink.core.notices import notice
from ebshrink.core.parallel import computation
from ebshrink.core.prior import Prior, PriorLike
from ebshrink.core.priors.parsing import presented
from ebshrink.core.priors.registry import AUTO, DEFAULT_FAMILY, FAMILIES
from ebshrink.core.priors.spike_and_slab import SlabFamily
from ebshrink.core.scoring.columns import RANKED, Scorer, fill_exact, running_means, score
from ebshrink.core.scoring.outputs import Wanted, parse_wanted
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
    labels, owner = _read_labels(group, len(table.z))
    table.require_usable()
    saved = None if groups is None else saved_priors(groups, wanted)
    for index, label in enumerate(labels if saved is not None else ()):
        if label not in (saved or ()):
            raise InputError(
                f"the label {quoted(label)} is not in groups", "group", int((owner == index).argmax())
            )
    priors = [asked if saved is None else saved[label] for label in labels]
    if (
        (wanted.includes("component_probabilities")
        and len({_listed(each) for each in priors if each}) != 1)
        or (wanted.includes("component_probabilities") and 0 in {_listed(each) for each in priors if each})
    ):
        raise InputError("component_probabilities needs every group to list as many components", "outputs")
    batch = _Batch(table, owner, priors, wanted)
    columns, log_likelihoods = batch.score()
    notices = dict(zip(batch.inferences, notices_of(list(batch.inferences.values())), strict=True))
    fits = []
    for index, label in enumerate(labels):
        count, exact = int(batch.counts[index]), int(batch.exact_counts[index])
        found = row_notices(count - int(batch.used_counts[index]) - exact, exact)
        if inference := batch.inferences.get(index):
            fit = fit_of(
                inference, log_likelihoods[index], count, wanted.level if parameter_intervals else None
            )
            fits.append(GroupFit(label, presented(inference.prior), fit, found + notices[index]))
        else:
            kept = presented(each) if saved is not None and (each := priors[index]) else None
            fits.append(
                GroupFit(label, kept, Fit(None, False, [], count, 0), [*found, notice("empty_group")])
            )
    empty = len(labels) - len(batch.inferences)
    overall = [notice("empty_group", f"{empty:,} of {len(labels):,} groups.")] * bool(empty)
    return GroupedEstimate(fits, columns, row_notices(table.missing_count, len(table.exact)) + overall)


def _listed(prior: Prior) -> int:
    return len(prior.get("components") or ())


def _read_labels(group: Any, count: int) -> tuple[list[str], Indices]:
    """The labels in order of first appearance, and each row's place among them."""
    if not isinstance(group, list | tuple):
        column = np.asarray(group)
        if column.ndim != 1:
            raise InputError("must be a flat list with a label for each row", "group")
        group = column.tolist()
    if len(group) != count:
        reason = f"has {len(group):,} labels but z has {count:,} values; the lengths must match"
        raise InputError(reason, "group", min(len(group), count))
    bad = {kind for kind in set(map(type, group)) if kind is bool or not issubclass(kind, str | Integral)}
    if bad:
        row = next(row for row, label in enumerate(group) if type(label) in bad)
        raise InputError("a label must be text or a whole number, and cannot be missing", "group", row)
    places: dict[str, int] = {}
    place_of = {label: places.setdefault(str(label), len(places)) for label in dict.fromkeys(group)}
    return list(places), np.fromiter(map(place_of.__getitem__, group), np.intp, count)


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


class _Batch:
    """The fits of all the groups that have a prior to start from and a usable row."""

    def __init__(self, table: Table, owner: Indices, priors: Sequence[Prior | None], wanted: Wanted) -> None:
        self.table, self.owner, self.priors, self.wanted = table, owner, priors, wanted
        usable = np.arange(len(owner)) if table.usable is None else table.usable
        self.counts, self.used_counts, self.exact_counts = (
            np.bincount(each, minlength=len(priors)) for each in (owner, owner[usable], owner[table.exact])
        )
        self.rows = usable[np.argsort(owner[usable], kind="stable")]
        self.z, self.s = table.z[self.rows], table.s[self.rows]
        ends = self.used_counts.cumsum().tolist()
        self.spans = {
            index: slice(end - size, end)
            for index, (end, size) in enumerate(zip(ends, self.used_counts.tolist(), strict=True))
            if size and priors[index]
        }
        self.inferences = dict(zip(self.spans, self._infer(), strict=True))

    def _infer(self) -> list[Inference]:
        asked = [prior for index in self.spans if (prior := self.priors[index])]
        if self.table.df is not None:
            inferences = []
            for prior, span in zip(asked, self.spans.values(), strict=True):
                rows = read_rows(self.z[span], self.s[span], self.table.df[self.rows[span]])
                inference, _, data = infer_table(rows, prior, self.wanted)
                inferences.append(inference)
                self.s[span] = data.s
            return inferences
        datasets = [ArrayDataset(self.z[span], self.s[span]) for span in self.spans.values()]
        if asked and all(prior is asked[0] for prior in asked):
            return infer_each(asked[0], datasets, self.wanted)
        return [infer(prior, data, self.wanted) for prior, data in zip(asked, datasets, strict=True)]

    def score(self) -> tuple[dict[str, Array], dict[int, float]]:
        inferences, wanted = self.inferences, self.wanted
        known = [prior for each in inferences.values() for prior in (each.asked, each.prior)]
        names = wanted.names(known or [prior for prior in self.priors if prior and prior.family != AUTO])
        families = {each.asked.family for each in inferences.values()}
        family = FAMILIES[families.pop()] if len(families) == 1 else None
        needs_own_models = wanted.includes("lower", "upper", "q_value") and any(
            each.free for each in inferences.values()
        )
        with_likelihood = tuple(dict.fromkeys([*names, "log_marginal"]))
        if isinstance(family, SlabFamily) and not needs_own_models:
            sizes = self.used_counts[list(self.spans)]
            model = family.model_per_row(
                [each.prior for each in inferences.values()], np.arange(len(sizes)).repeat(sizes)
            )
            parts = [(Scorer(wanted, with_likelihood, model, model, model), list(self.spans))]
        else:
            parts = [(each.scorer(wanted, with_likelihood), [index]) for index, each in inferences.items()]
        layout = parts[0][0] if parts else None
        wanted_columns = (
            layout.columns if layout else [*with_likelihood, *(f"quantile_{q!r}" for q in wanted.quantiles)]
        )
        columns = {name: np.full(len(self.owner), np.nan) for name in wanted_columns}
        for scorer, members in parts:
            places = np.concatenate(
                [np.arange(self.spans[each].start, self.spans[each].stop) for each in members]
            )
            z, s = self.z[places], self.s[places]
            for name, values in score(scorer, Table(z, s, None, None, self.table.exact[:0]), z, s)[0].items():
                columns[name][self.rows[places]] = values
        self._fill_exact(columns)
        totals = np.bincount(
            self.owner[self.rows], columns["log_marginal"][self.rows], len(self.priors)
        ).tolist()
        self._rank(columns)
        if "log_marginal" not in names:
            del columns["log_marginal"]
        return columns, {index: totals[index] for index in inferences}

    def _fill_exact(self, columns: dict[str, Array]) -> None:
        exact = self.table.exact
        if len(exact):
            modes = [
                self.inferences[index].prior.mode if index in self.inferences else np.nan
                for index in range(len(self.priors))
            ]
            mode = np.array(modes)[self.owner[exact]]
            fill_exact(columns, exact[mode == mode], self.table.z, mode[mode == mode], self.wanted.threshold)

    def _rank(self, columns: dict[str, Array]) -> None:
        ranked = [columns[name] for name in RANKED if name in columns]
        if ranked:
            for rows in np.split(np.argsort(self.owner, kind="stable"), self.counts.cumsum()[:-1]):
                for column in ranked:
                    column[rows] = running_means(column[rows])
