"""What is learnt about the errors before a prior is fitted. A prior keeps it, as its field `noise`."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from ebshrink.core.data.dataset import Dataset, RebatchedDataset
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.centre import are_levels, are_suppressed_levels, excludes_zero
from ebshrink.core.fit.edge import may_have_edge, may_have_least_size
from ebshrink.core.fit.inflation import estimated_inflation
from ebshrink.core.fit.selected import (
    RISES,
    asked_selection,
    contradiction,
    described,
    for_fitting,
    given_tests,
    refuse_contradiction,
    selection_in,
    selection_of,
    with_typical_tests,
)
from ebshrink.core.fit.variances import fitted_moderation
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.moderation import Moderation
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import ESTIMATE, FitOptions
from ebshrink.core.request.prior import Prior

_MOST_ORDERS = 25


class AskedNoise:
    """What a request says of its errors. `columns` names the optional ones that it has."""

    def __init__(self, options: FitOptions, columns: Collection[str]) -> None:
        self.options, self.is_per_observation = options, "sample_size" in columns
        if {"df", "sample_size"} <= set(columns):
            raise InputError("implies the degrees of freedom, so give it or df, not both", "sample_size")
        options.check_moderated(has_df=bool({"df", "sample_size"} & set(columns)))
        self.selection = asked_selection(options, has_best_of="best_of" in columns)

    def shown_by(self, datasets: Sequence[Dataset]) -> dict[Dataset, NoiseFields]:
        """The kinds of selection that are worth seeking, in those of these datasets that have any."""
        asked = self.selection
        if not datasets or self.options.plain_maximum or asked.get("selected_above") == 0:
            return {}
        samples, shown = Tables([each.sample for each in datasets]), dict[Dataset, NoiseFields]()
        looks = {} if "selected_size" in asked else {"selected_size": may_have_least_size}
        looks |= {} if asked.keys() & {"selected_above", "selected_p"} else {RISES: may_have_edge}
        for name, look in looks.items():
            for index in look(samples).nonzero()[0].tolist():
                shown.setdefault(datasets[index], {})[name] = ESTIMATE
        return shown

    def applied(
        self, data: Dataset, given: NoiseFields, prior: Prior, shown: NoiseFields, *, is_fitted: bool
    ) -> Dataset:
        """The rows as a prior is to see them. Their `noise` has what was given, and what was learnt."""
        options, saved = self.options, selection_in(given) if given else {}
        if not (given or shown or self.selection or data.has_df or options.inflation is not None):
            return data
        fields = {name: value for name, value in given.items() if name not in saved}
        asked = dict(self.selection)
        if "best_of" in asked:
            asked["best_of"], differs = given_tests(data)
            if differs and is_fitted:
                fields.setdefault("typical_tests", asked["best_of"])
            if typical := fields.get("typical_tests"):
                data = RebatchedDataset(
                    data, partial(with_typical_tests, Noise.of({"typical_tests": typical}))
                )
            if "best_of" in saved and not is_fitted:
                del asked["best_of"]
        # Under a prior with another centre than 0, rows may well share a sign.
        unsigned = {"selected_sign": "both"} if prior.mode != 0 and "selected_sign" not in saved else {}
        selection = _selection(data, saved, asked, {} if saved else shown, unsigned, is_fitted=is_fitted)
        # Hits are the rows whose s came out small, and their edge is on that s.
        are_hits = bool(selection.keys() & {"selected_above", "best_of"})
        if data.has_df and (options.moderated or (are_hits and (is_fitted or "variance_df" not in given))):
            fields = {name: value for name, value in fields.items() if name not in declared(Moderation)}
            fields["variance_df"] = 0.0
        elif data.has_df and "variance_df" not in given:
            fields.update(fitted_moderation(data, is_per_observation=self.is_per_observation))
        if options.inflation == ESTIMATE:
            if selection.keys() - {"selected_sign"}:
                raise InputError("needs the rows near the centre, which selected rows lack", "inflation")
            fields["inflation"] = _inflation(
                data.changed(Noise.of(fields | {"inflation": 1.0}).applied), prior
            )
        elif options.inflation is not None:
            fields["inflation"] = float(options.inflation)
        if fields.get("inflation") == 1:
            del fields["inflation"]
        # A prior that was fitted to hits keeps their edge, but other rows did not have to pass it.
        kept = fields | (selection if selection or asked else saved)
        if not kept:
            return data
        noise = Noise.of(fields | for_fitting(selection))
        data = data.changed(noise.applied)
        data.noise = kept
        if data.has_df and is_fitted:
            _refuse_wide_span(data)
        if noise.rule:
            data.select(noise.rule)
        return data

    def notices(self, data: Dataset, noise: NoiseFields, given: NoiseFields) -> list[Notice]:
        """What was learnt, or taken for granted, without the caller's knowing."""
        notices: list[Notice] = []
        if not (noise or given or self.options.inflation):
            return notices
        if "variance_df" in given and not isinstance(data.sample.rows, StudentRows):
            notices.append(notice("df_left_out"))
        stated = {name for name, value in self.selection.items() if value != ESTIMATE} | given.keys()
        stated |= {"selected_above"} if "selected_p" in stated else set()
        if selection_in(noise).keys() - stated - ({"selected_sign"} if stated - given.keys() else set()):
            notices.append(notice("selected_rows", f"Rows seem to have been kept {described(noise)}."))
        if self.options.inflation == ESTIMATE:
            notices.append(
                notice("inflation_estimated", f"Every s was multiplied by {noise.get('inflation', 1):.3g}.")
            )
        return notices


def _selection(
    data: Dataset,
    saved: NoiseFields,
    asked: NoiseFields,
    shown: NoiseFields,
    held: NoiseFields,
    *,
    is_fitted: bool,
) -> NoiseFields:
    if saved and not (asked or is_fitted):
        return {} if contradiction(data.sample.rows, saved) else saved
    if not (asked or saved or shown):
        return {}
    fields = selection_of(data, {} if asked.get("selected_above") == 0 else saved, held | asked, shown)
    if "selected_sign" in fields and "selected_size" not in fields and not (asked or saved):
        edge = fields.get("selected_above")
        if are_suppressed_levels(data, edge) if edge else are_levels(data):
            return {}
    refuse_contradiction(data.sample.rows, fields, asked)
    return fields


def _refuse_wide_span(data: Dataset) -> None:
    """A grid needs widths in each order of magnitude that has rows, and t noise needs nodes across all."""
    points = data.survey(0.0)
    orders = np.unique(np.floor(np.log10(np.append(points.s, np.hypot(points.z, points.s)))))
    if len(orders) * np.ptp(orders) > _MOST_ORDERS**2:
        ends = f"from 1e{orders[0]:.0f} to 1e{orders[-1] + 1:.0f}"
        span = f"z and s fill {len(orders)} orders of magnitude, {ends}"
        raise InputError(f"{span}, and t noise is limited to about {_MOST_ORDERS}. Check their units", "df")


def _inflation(data: Dataset, prior: Prior) -> float:
    """Measured from 0, the distance of levels would pass for noise."""
    is_centred = prior.mode == ESTIMATE or (prior.mode == 0 and excludes_zero(data))
    return estimated_inflation(data.survey(float(np.median(data.sample.z)) if is_centred else prior.mode))
