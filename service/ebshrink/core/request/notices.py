"""Warnings that travel with a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ebshrink.core.request.remedies import Remedy, remedy, with_remedies

MEANINGS = {
    "missing_rows": "Rows with a missing number or an infinite standard error were left out of the fit, and "
    "their outputs are empty.",
    "exact_rows": "Rows with a standard error of 0 were left out of the fit and returned unshrunken.",
    "missing_cells": "Cells without an estimate or a finite standard error were estimated from the rest of "
    "their rows.",
    "exact_cells": "Cells with a standard error of 0 were left out of the fit and returned unshrunken. "
    "Their contrasts are empty.",
    "top_hits": "Some rows look chosen for their size. A prior learnt from them shrinks too little and takes "
    "chance for discoveries. Fit the prior to all the rows or a random sample, and score the hits with it. "
    "Or say of how many tests each row is the best, which is 1 for a row that was not chosen.",
    "dependent_conditions": "Such a condition adds no evidence, so it is estimated as a contrast of the "
    "others.",
    "centres_estimated": "Some conditions' estimates plainly gather about another value than 0, so they are "
    "shrunk towards their own centres.",
    "df_from_prior": "The prior was fitted to estimated standard errors, so these were given that fit's "
    "typical degrees of freedom.",
    "unexposed_rows": "Rows with no trials or exposure say nothing of their rate, so they get the prior.",
    "no_events": "No row has an event, or every trial is one, so the rows only bound the rates. The mean "
    "is a guess within that bound: rely on the interval.",
    "little_spread": "The counts vary little more than chance explains, so the true rates may all be equal, "
    "and the amount of shrinkage is uncertain. The intervals and error rates allow for that.",
    "all_null": "The data show no more spread than their standard errors explain, so every estimate is "
    "shrunk to the centre, or most of the way. This does not prove that the effects are equal.",
    "weak_signal": "The data cannot tell a few real effects from many tiny ones, so the share of effects at "
    "the centre is uncertain. The intervals and error rates allow for that.",
    "no_spread": "The data show no more spread than their standard errors explain, so the effects look "
    "alike, and each is shrunk to their common centre, or most of the way.",
    "few_rows": "There are too few rows to learn a prior from, so the amount of shrinkage is uncertain. "
    "The intervals and error rates allow for that.",
    "at_bound": "A fitted parameter stopped at the edge of its allowed range. The fit is the best within "
    "that range; another family may suit the data better.",
    "not_converged": "The search stopped before it could confirm the maximum.",
    "underdispersed": "Errors that are too large are not taken as evidence against effects: intervals are "
    "wider for it, and covariates cannot narrow them.",
    "selected_rows": "The fit allows for that selection, and so for the winner's curse. Selected rows say "
    "little of how many effects are null.",
    "scaled_by_s": "The prior is stretched for each row by a power of its standard error.",
    "centred_by_s": "Effects clearly vary with their standard errors, so the prior follows those.",
    "inflation_estimated": "That matches the noise to the centre of the data. Many small real effects look "
    "the same as inflated noise, and are then shrunk away.",
    "wrong_side": "Some rows lie far on the side of the mode where this prior allows no effect, so their "
    "estimates are wrong.",
    "no_null": "This prior cannot hold an effect that is exactly there, so it finds none. The intervals and "
    "discoveries allow for such effects, and null probabilities do not.",
    "few_nulls": "The intervals and discoveries allow for that, and null probabilities do not.",
    "mode_estimated": "The estimates plainly do not gather about 0, so they are shrunk towards their own "
    "centre. That does not change what they are compared with.",
    "prior_taken_as_known": "This prior was saved without the uncertainty of its fit, or has been changed "
    "since, so the intervals and error rates take it as known and may claim too much. Fit it again, "
    "with lower or s_value among the `outputs`.",
    "outlier": "A few estimates dwarf the others and have stretched the prior, so that moderate effects "
    "are shrunk too hard. Remove them if they are errors.",
    "heavy_tails": "A few estimates dwarf the others, so the prior is point_student_t, which they do not "
    "stretch. Check that they are not errors.",
    "light_tails": "Estimates far beyond their errors were put down to noise and shrunk hard, as the prior's "
    "tails are lighter than those of t noise.",
    "df_left_out": "The prior was fitted to estimated standard errors, but these were taken as known, which "
    "overstates the evidence.",
    "depends_on_s": "Precise rows clearly have larger effects than noisy ones. Errors that are too large "
    "look the same, so the prior does not follow that.",
    "unknown_covariates": "A covariate that is missing, or a label that the fit did not learn, is left out. "
    "A row with no other gets the overall prior.",
    "leaking_covariates": "A covariate that was worked out from the estimates, as a p-value is, would pass "
    "noise off as effects, so it was left out.",
    "covariates_unused": "The covariates do not move this prior.",
    "empty_group": "A group had no usable row to fit a prior to, so its rows cannot be shrunk.",
    "auto_prior": "The family was chosen from the data.",
}

_TOWARDS_ZERO = remedy("shrink towards 0", mode="0")
_ONE_PRIOR = remedy("fit one prior for all the rows", prior='{"s_power": 0}')
_OWN_DF = remedy("give their own degrees of freedom", df=None)
AS_GIVEN = remedy("take the columns as they stand", as_given="true")
AS_RATIOS = remedy("shrink their logarithm", log="true")
# Those that a message of each code may end with. The last three codes are of files.
REMEDIES = {
    "top_hits": [remedy("give that number", best_of=None)],
    "centres_estimated": [_TOWARDS_ZERO],
    "mode_estimated": [_TOWARDS_ZERO],
    "df_from_prior": [_OWN_DF],
    "df_left_out": [_OWN_DF],
    "selected_rows": [remedy("say that no row was left out", selected_above="0")],
    "scaled_by_s": [_ONE_PRIOR],
    "centred_by_s": [_ONE_PRIOR],
    "wrong_side": [remedy("use a two-sided family", prior="point_laplace")],
    "outlier": [remedy("use a prior that they do not stretch", prior="point_student_t")],
    "light_tails": [remedy("allow tails of any weight", prior="normal_scale_mixture")],
    "depends_on_s": [remedy("follow it, if the errors are right", covariates="s")],
    "reinterpreted": [AS_RATIOS, AS_GIVEN],
    "assumed_encoding": [remedy("name another encoding, if names look wrong", encoding=None)],
    "log_threshold": [remedy("give a ratio", ratio_threshold=None)],
}


@dataclass(frozen=True)
class Notice:
    """One warning: a stable `code` for programs and a `message` for people."""

    code: str
    message: str

    @property
    def remedies(self) -> list[Remedy]:
        return [each for each in REMEDIES.get(self.code, ()) if each.sentence() in self.message]

    @property
    def cause(self) -> str:
        """The message without its remedies."""
        return self.message.removesuffix("".join(f" {each.sentence()}" for each in self.remedies))


def advised(code: str, cause: str, *remedies: Remedy) -> Notice:
    """With these of its code's remedies, or else with all of them."""
    return Notice(code, with_remedies(cause, remedies or REMEDIES.get(code, ())))


def notice(code: str, detail: str = "") -> Notice:
    """The warning with this code, led by what is particular to the case."""
    return advised(code, f"{detail} {MEANINGS[code]}".lstrip())


def counted_rows(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}row{'s' * (count > 1)}."


def row_notices(missing: int, exact: int, unexposed: int = 0) -> list[Notice]:
    counts = {"missing_rows": missing, "exact_rows": exact, "unexposed_rows": unexposed}
    return [notice(code, counted_rows(count)) for code, count in counts.items() if count]


def overall_notices(by_group: Sequence[Sequence[Notice]]) -> list[Notice]:
    """Each kind of warning that groups have, once. Left-out rows are better counted than their groups."""
    counts = Counter(each.code for warnings in by_group for each in warnings)
    return [
        notice(code, f"In {count:,} of {len(by_group):,} groups.")
        for code, count in counts.items()
        if code not in ("missing_rows", "exact_rows", "unexposed_rows")
    ]
