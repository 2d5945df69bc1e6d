"""Scores rows that belong to groups, each under its own group's prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.inputs import Table
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.model import Model
from ebshrink.core.outputs.columns import Scorer, fill_exact, score


def rows_by_group(owner: Indices, rows: Indices | None, count: int) -> tuple[Indices, list[slice]]:
    """These rows (all, if None) sorted by group, and each of the `count` groups' span among them."""
    owners = owner if rows is None else owner[rows]
    order = np.argsort(owners.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.bincount(owners, minlength=count).cumsum().tolist()
    return order if rows is None else rows[order], list(map(slice, [0, *ends], ends))


def score_groups(
    scorers: Sequence[Scorer | None], table: Table, owner: Indices, columns: Sequence[str]
) -> tuple[dict[str, Array], Array]:
    """The columns, with ranked ones still unranked, and each group's log-likelihood.

    Row i belongs to group owner[i]. A group without a scorer gets NaN, but for its exact rows' estimates.
    """
    scored = {name: np.full(len(owner), np.nan) for name in [*columns, "log_marginal"]}
    has_scorer = np.array([each is not None for each in scorers])
    usable = np.arange(len(owner)) if table.usable is None else table.usable
    usable = usable[has_scorer[owner[usable]]]
    present = [each for each in scorers if each is not None]
    if shared := _one_for_all(present, (has_scorer.cumsum() - 1)[owner[usable]]):
        parts = [(shared, usable)]
    else:
        order, spans = rows_by_group(owner, usable, len(scorers))
        parts = [(each, order[span]) for each, span in zip(scorers, spans, strict=True) if each is not None]
    for scorer, rows in parts:
        z, s = table.z[rows], table.s[rows]
        names = tuple(dict.fromkeys([*scorer.names, "log_marginal"]))
        for name, values in score(replace(scorer, names=names), Table(z, s), NormalRows(z, s))[0].items():
            scored[name][rows] = values
    if len(table.exact):
        modes = np.array([np.nan if each is None else each.model.mode for each in scorers])
        threshold = present[0].wanted.threshold if present else 0.0
        fill_exact(scored, table.exact, table.z, modes[owner[table.exact]], threshold)
    totals = np.bincount(owner[usable], scored["log_marginal"][usable], len(scorers)).astype(float)
    return {name: scored[name] for name in columns}, totals


def _one_for_all(scorers: Sequence[Scorer], owner: Indices) -> Scorer | None:
    """A scorer with parameters per row, where the groups' priors differ only in their numbers."""
    if any(
        each.components or not (each.model is each.interval_model is each.cautious_model) for each in scorers
    ):
        return None
    slabs = [each.model.slab for each in scorers if each.model.pi < 1]
    if len(scorers) < 8 or len(set(map(type, slabs))) != 1 or not all(map(np.isscalar, slabs[0].parameters)):
        return None
    # A group that is all null borrows a slab, to which it gives no weight.
    models = [each.model for each in scorers]
    numbers = [(each.pi, each.mode, *(each.slab if each.pi < 1 else slabs[0]).parameters) for each in models]
    pi, mode, *parameters = (column[owner] for column in np.array(numbers).T)
    model = Model(pi if pi.any() else 0.0, type(slabs[0])(*parameters), mode)
    return replace(scorers[0], model=model, interval_model=model, cautious_model=model)
