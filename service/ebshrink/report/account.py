"""How one group's answers were worked out, in words and plots."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.fit.selected import described
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior
from ebshrink.findings.finding import RowsFinding
from ebshrink.findings.words import PERCENT, PLAIN, counted, measured, number, percent, plural
from ebshrink.report.fit_view import FitView, view_of
from ebshrink.report.pictures import Picture, pictures
from ebshrink.report.terms import terms_in_words

MOST_COMPONENTS_LISTED = 12
# A smaller point mass is not worth a sentence.
_LEAST_SHARE = 0.1
# A message explains itself. These say the gist first, for a reader who does not know the codes.
_HEADINGS = {
    "missing_rows": "Some rows are incomplete",
    "exact_rows": "Some rows have no error",
    "all_null": "The rows cannot be told apart",
    "weak_signal": "The signal is weak",
    "no_spread": "The effects look alike",
    "few_rows": "There are few rows",
    "at_bound": "A parameter reached its limit",
    "not_converged": "The fit may not be the best",
    "underdispersed": "The standard errors look too large",
    "selected_rows": "The rows were selected",
    "inflation_estimated": "The noise was rescaled",
    "wrong_side": "The prior rules out effects that the data show",
    "no_null": "The prior allows no null effects",
    "few_nulls": "More effects may be null than the prior has",
    "mode_estimated": "The centre was estimated",
    "prior_taken_as_known": "The prior is taken as known",
    "heavy_tails": "A few estimates dwarf the others",
    "depends_on_s": "Effects fall as their standard errors rise",
    "scaled_by_s": "Effects grow with their standard errors",
    "centred_by_s": "Effects vary with their standard errors",
    "unknown_covariates": "Some covariates are unknown",
    "leaking_covariates": "Some covariates repeat the estimates",
    "covariates_unused": "The covariates made no difference",
    "unexposed_rows": "Some rows have no trials or exposure",
    "no_events": "The counts only bound the rates",
    "little_spread": "The rates may all be equal",
    "empty_group": "A group is empty",
    "reinterpreted": "The columns were read in another way",
    "centres_estimated": "The centres were estimated",
    "top_hits": "Some rows look chosen for their size",
    "assumed_encoding": "The text's encoding was assumed",
    "auto_prior": "The prior was chosen automatically",
}


@dataclass(frozen=True)
class Account:
    """`fit` is for any reader, and what follows the pictures for one who knows priors."""

    findings: list[RowsFinding]
    warnings: list[Notice]
    fit: list[str]
    pictures: list[Picture]
    prior: list[str]
    parameters: dict[str, str]
    components: list[list[str]]


def account(findings: list[RowsFinding]) -> Account:
    """The plots mark the rows of the first finding."""
    view = view_of(findings[0])
    drawn = pictures(view) if len(view.used) else []
    warnings = view.part.group.warnings
    return Account(
        findings, warnings, _fit(view), drawn, _prior(view), _parameters(view), _components(view.prior)
    )


def heading(code: str) -> str:
    return _HEADINGS.get(code, code.replace("_", " ").capitalize())


def _fit(view: FitView) -> list[str]:
    prior, fit, effects = view.prior, view.part.group.fit, plural(view.effect)
    rows = counted(fit.n, "row") if fit.n_used == fit.n else f"{fit.n_used:,} of the {fit.n:,} rows"
    if prior.family == "flat":
        return [f"Under the flat prior that was given, {rows} are taken as they were measured."]
    origin = f"was fitted to {rows}" if fit.fitted else f"was given, not fitted, and applied to {rows}"
    sentences = [
        f"The prior, which says how the true {effects} are spread, {origin}. Each measurement was then "
        f"moved towards the {effects} that are common, and a noisy one further than a precise one.",
        *terms_in_words(prior),
    ]
    if prior.get("arms", {}).get("rate_power"):
        rate = (PERCENT if view.units.sign else PLAIN).exact(prior.arms["rate_unit"], 3)
        sentences.append(f"Lifts grow with the rate, so the last three plots scale them to a rate of {rate}.")
    if not len(view.used):
        return sentences
    share, is_weak = view.atoms.get(view.mode, 0.0), view.part.warns("weak_signal", "all_null", "no_spread")
    if _LEAST_SHARE <= share < 1 and not is_weak and "terms" not in prior and not view.selection:
        sentences.append(f"By this prior, {percent(share)} of the true {effects} are {view.at_mode}.")
    if distance := np.abs(view.z - view.mode).sum() * ("terms" not in prior):
        kept = np.abs(view.mean - view.mode).sum() / distance
        moved = f"On average the rows moved {percent(round(1 - kept, 3))} of the way to the {view.centre}."
        sentences += [moved] * bool(0.01 <= 1 - kept <= 1 and not view.selection)
    return sentences + _noise(view)


def _noise(view: FitView) -> list[str]:
    sentences = []
    if view.selection and not view.part.warns("selected_rows"):
        kept = described(view.selection)
        sentences.append(f"The rows are taken to have been kept {kept}, and the fit allows for that.")
    if view.inflation != 1:
        sentences.append(f"Every standard error was multiplied by {number(view.inflation, 3)}.")
    elif view.mode in view.atoms and "terms" not in view.prior and view.has_wide_centre:
        sentences.append(
            "Even the middle of the data is wider than noise. The fit puts that down to real effects. "
            "Standard errors that are too small, as from confounding, would look the same."
        )
    return sentences


def _prior(view: FitView) -> list[str]:
    prior, fit = view.prior, view.part.group.fit
    description = FAMILIES[prior.family].description
    sentences = [f"The prior is {prior.family}: {description[0].lower()}{description[1:]}"]
    if fit.log_likelihood is not None:
        sentences.append(f"Its log-likelihood is {fit.log_likelihood:,.2f}.".replace(" -", " −"))
    if view.units.are_ratios:
        sentences.append("It is of the ratios' natural logarithms.")
    if "terms" in prior:
        sentences.append("These parameters are of one prior for all the rows, without the covariates.")
    if power := prior.get("s_power"):
        sentences.append(
            f"It is for a standard error of {number(prior.s_unit, 3)}. Effects grow with the standard "
            f"error to the power {number(power, 2)}."
        )
    return sentences


def _parameters(view: FitView) -> dict[str, str]:
    """Each one's meaning, under its name and value."""
    prior, fit = view.prior, view.part.group.fit
    allowed = {each.parameter: (each.lower, each.upper) for each in fit.parameter_intervals or ()}
    meanings = {}
    for each in FAMILIES[prior.family].parameters:
        if (value := prior.get(each.name)) is not None:
            source = "Fitted" if each.name in fit.fitted else "Fixed"
            if each.name in allowed:
                low, high = ("no limit" if end is None else number(end) for end in allowed[each.name])
                source += f"; the data allow {low} to {high}"
            shown = measured(value, prior.get("mode_se", 0.0)) if each.name == "mode" else number(value, 4)
            meanings[f"{each.name} = {shown}"] = f"{each.description} {source}."
    return meanings


def _components(prior: Prior) -> list[list[str]]:
    components = sorted(prior.get("components") or (), key=lambda each: -each["weight"])
    listed, rest = components[:MOST_COMPONENTS_LISTED], components[MOST_COMPONENTS_LISTED:]
    table = [[_in_brief(each.replace(weight=None)), percent(each.weight)] for each in listed]
    return table + [[f"{len(rest):,} more", percent(sum(each.weight for each in rest))]] * bool(rest)


def _in_brief(component: Prior) -> str:
    shown = component.replace(mode=component.get("mode") or None).items()
    values = [f"{name}\xa0=\xa0{number(value, 4)}" for name, value in shown if isinstance(value, float)]
    return ", ".join([component.family, *values])
