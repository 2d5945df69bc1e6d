"""One fit in plain words and small tables: what the report and the notebook summary both show."""

from dataclasses import dataclass

import numpy as np

from ebshrink.catalogue import density
from ebshrink.core.fit.selected import described
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior
from ebshrink.report.findings import TOP_ROWS, Findings, discovery_rule
from ebshrink.report.pictures import Picture, pictures
from ebshrink.report.terms import terms_in_words
from ebshrink.report.text import counted, measured, number, percent, shortened

MOST_COMPONENTS_LISTED = 12
# A message explains itself. These say the gist first, for a reader who does not know the codes.
_HEADINGS = {
    "missing_rows": "Some rows are incomplete",
    "exact_rows": "Some rows have no error",
    "all_null": "No sign of real effects",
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
    "auto_prior": "The prior was chosen automatically",
}


@dataclass(frozen=True)
class Account:
    """Tables are rows of finished text under a header. `top` leaves out `unlisted` discoveries."""

    headline: str
    discoveries: list[str]
    fit: list[str]
    warnings: list[Notice]
    parameters: dict[str, str]
    components: list[list[str]]
    top: list[list[str]]
    league: list[list[str]]
    unlisted: int
    rule: str
    pictures: list[Picture]


def account(findings: Findings) -> Account:
    has_rows = len(findings.used) > 0
    return Account(
        headline(int(findings.is_discovery.sum()), findings.result.fit.n),
        _discoveries(findings),
        _fit(findings),
        findings.result.warnings,
        _parameters(findings),
        _components(findings.prior),
        _top(findings) if has_rows else [],
        _league(findings),
        int(findings.is_discovery.sum() - (findings.is_discovery[findings.top].sum() if has_rows else 0)),
        discovery_rule(findings.level),
        pictures(findings) if has_rows else [],
    )


def heading(code: str) -> str:
    return _HEADINGS.get(code, code.replace("_", " ").capitalize())


def headline(discoveries: int, rows: int) -> str:
    found = counted(discoveries, "discovery", "discoveries") if discoveries else "No discoveries"
    return f"{found} among {counted(rows, 'row')}"


def prior_in_brief(prior: Prior) -> str:
    shown = prior.replace(
        mode=prior.get("mode") or None, reference=prior.get("reference") or None, uncertainty=None
    )
    values = [
        f"{name}\xa0=\xa0{number(value, 4)}" for name, value in shown.items() if isinstance(value, float)
    ]
    return ", ".join([prior.family, *values])


def promise(reference: str, level: float, is_prior_known: bool) -> str:
    proviso = "If the prior is right, at" if is_prior_known else "At"
    return (
        f"A discovery is a row with {discovery_rule(level)}: its true effect is confidently above or below "
        f"{reference}. {proviso} most {100 * (1 - level):g}% of them are expected to be on the other "
        "side of it, or exactly there."
    )


def _discoveries(findings: Findings) -> list[str]:
    found, reference = findings.is_discovery, findings.placed_text(findings.reference)
    reference = "the mode that the covariates predict" if findings.has_own_references else reference
    if not found.any():
        return [
            f"No row has {discovery_rule(findings.level)}, so no true effect is confidently above or below "
            f"{reference}. That does not show that the effects are {reference}; "
            "the data may be too noisy to tell."
        ]
    above = int(findings.is_above[found].sum())
    sentences = [
        f"{above:,} above {reference} and {int(found.sum()) - above:,} below.",
        promise(reference, findings.level, findings.is_prior_known),
    ]
    if findings.mode != findings.reference and "terms" not in findings.prior:
        centre = findings.mode_text
        sentences.append(f"Estimates are shrunk towards {centre}, but a discovery need not differ from that.")
    if exact := int((found & (findings.result.s == 0)).sum()):
        sentences.append(f"The count includes {counted(exact, 'row')} with a standard error of 0.")
    if findings.is_prior_known and findings.reference not in findings.atoms:
        sentences.append(_without_null(findings, reference))
    return sentences


def _without_null(findings: Findings, mode: str) -> str:
    below = 0.5 if findings.prior.family == "flat" else density(findings.prior, [findings.reference]).cdf[0]
    if not 1e-9 < below < 1 - 1e-9:
        side = "below" if below > 0.5 else "above"
        return f"This prior puts every effect {side} {mode}, so the count follows from the prior alone."
    remedy = (
        "let the prior be fitted"
        if FAMILIES[findings.prior.family].counts
        else "use a prior with a point mass"
    )
    return (
        f"This prior takes no effect to be exactly {mode}, so a discovery says only which side an effect "
        f"is on, however small it is. If many effects are null, the count can be far too high: {remedy}."
    )


def _fit(findings: Findings) -> list[str]:
    prior, fit, mode = findings.prior, findings.result.fit, findings.mode_text
    rows = counted(fit.n, "row") if fit.n_used == fit.n else f"{fit.n_used:,} of the {fit.n:,} rows"
    origin = f"It was fitted to {rows}" if fit.fitted else f"It was given, not fitted, and applied to {rows}"
    score = "" if fit.log_likelihood is None else f", with log-likelihood {fit.log_likelihood:,.2f}"
    description = FAMILIES[prior.family].description
    sentences = [
        f"The prior is {prior.family}: {description[0].lower()}{description[1:]} "
        f"{origin}{score.replace(' -', ' −')}."
    ]
    if counts := FAMILIES[prior.family].counts:
        sentences.append(
            f"A row's estimate is its events over its {counts.field}, and its effect is its true rate."
        )
    if power := prior.get("s_power"):
        sentences.append(
            f"That is for a standard error of {number(prior.s_unit, 3)}. Effects grow with the standard "
            f"error to the power {number(power, 2)}."
        )
    sentences += terms_in_words(prior)
    if prior.family == "flat" or not len(findings.used):
        return sentences
    is_weak = any(each.code in ("weak_signal", "all_null") for each in findings.result.warnings)
    if 0 < findings.null_share < 1 and not is_weak and "terms" not in prior and not findings.selection:
        sentences.append(f"By this prior, {percent(findings.null_share)} of true effects are exactly {mode}.")
    moved = np.abs(findings.columns["mean"][findings.used] - findings.z) / findings.s
    sentences.append(f"A typical estimate moved by {number(np.median(moved), 2)} standard errors.")
    return sentences + _noise(findings)


def _noise(findings: Findings) -> list[str]:
    sentences = []
    if findings.selection:
        kept = described(findings.selection)
        sentences.append(f"The rows are taken to have been kept {kept}, and the fit allows for that.")
    if findings.inflation != 1:
        sentences.append(f"Every standard error was multiplied by {number(findings.inflation, 3)}.")
    elif "terms" not in findings.prior and findings.has_wide_centre:
        sentences.append(
            "The centre of the data is wider than noise. Many small effects are one possible cause, and the "
            "fit assumes them. Inflation of the noise, as from confounding, is another: the option inflation "
            "allows for that."
        )
    return sentences


def _parameters(findings: Findings) -> dict[str, str]:
    """Each one's meaning, under its name and value."""
    prior, fit = findings.prior, findings.result.fit
    allowed = {each.parameter: (each.lower, each.upper) for each in fit.parameter_intervals or ()}
    meanings = {}
    for each in FAMILIES[prior.family].parameters:
        if (value := prior.get(each.name)) is not None:
            source = "Fitted" if each.name in fit.fitted else "Fixed"
            if each.name in allowed:
                low, high = ("no limit" if end is None else number(end) for end in allowed[each.name])
                source += f"; the data allow {low} to {high}"
            shown = findings.mode_text if each.name == "mode" else number(value, 4)
            meanings[f"{each.name} = {shown}"] = f"{each.description} {source}."
    return meanings


def _components(prior: Prior) -> list[list[str]]:
    components = sorted(prior.get("components") or (), key=lambda each: -each["weight"])
    listed, rest = components[:MOST_COMPONENTS_LISTED], components[MOST_COMPONENTS_LISTED:]
    table = [[prior_in_brief(each.replace(weight=None)), percent(each.weight)] for each in listed]
    if rest:
        table.append([f"{len(rest):,} more", percent(sum(each.weight for each in rest))])
    return [["Component", "Weight"], *table] if table else []


def _top(findings: Findings) -> list[list[str]]:
    result, columns = findings.result, findings.columns
    precision, cells = findings.precision_cells(findings.top)
    table = [["Row", findings.estimate, "Shrunken", findings.interval_label, precision, "s_value"]]
    for row, label, s in zip(findings.top, findings.names_of(findings.top), cells, strict=True):
        error, s_value = result.s[row], columns["s_value"][row]
        values = (result.z[row], *(columns[name][row] for name in ("mean", "lower", "upper")))
        z, mean, lower, upper = (measured(value, error) for value in values)
        rate = number(s_value, 2) if s_value >= 1e-300 else "< 1e−300"
        table.append([shortened(label, 120), z, mean, f"{lower} to {upper}", s, rate])
    return table


def _league(findings: Findings) -> list[list[str]]:
    """The best expected ranks, if the result has ranks."""
    columns = findings.columns
    if "rank" not in columns:
        return []
    best = [row for row in np.argsort(columns["rank"], kind="stable")[:TOP_ROWS] if columns["rank"][row] > 0]
    cells = {
        "Row": [shortened(name, 120) for name in findings.names_of(np.array(best, np.intp))],
        "Expected rank": [f"{columns['rank'][row]:,.1f}" for row in best],
    }
    if {"rank_lower", "rank_upper"} <= columns.keys():
        ends = zip(columns["rank_lower"][best], columns["rank_upper"][best], strict=True)
        cells[findings.interval_label] = [f"{lower:,.0f} to {upper:,.0f}" for lower, upper in ends]
    if "probability_top" in columns:
        chances = [f"{chance:.0%}" for chance in columns["probability_top"][best]]
        cells[f"Chance of the top {findings.result.request.top:,}"] = chances
    return [list(cells), *map(list, zip(*cells.values(), strict=True))]
