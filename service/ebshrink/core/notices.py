"""Warnings that travel with a result."""

from dataclasses import dataclass

MEANINGS = {
    "missing_rows": "Rows without an estimate or a finite standard error were left out of the fit, and "
    "their outputs are empty.",
    "exact_rows": "Rows with a standard error of 0 were left out of the fit and returned unshrunken.",
    "all_null": "The data show no more spread than their standard errors explain, so every effect is "
    "estimated at the mode. This does not prove that the effects are zero.",
    "weak_signal": "The data cannot tell a few real effects from many tiny ones, so pi and "
    "null_probability are unreliable. Rely on lfsr and s_value, or on q_value if the prior is one-sided.",
    "off_centre": 'The data sit far from the mode that they are shrunk towards. Try "mode": "estimate".',
    "few_rows": "There are too few rows to learn a prior from, so the amount of shrinkage is uncertain. "
    "Rely on lower and upper, or give a fixed prior.",
    "at_bound": "A fitted parameter stopped at the edge of its allowed range. The fit is the best within "
    "that range; another family may suit the data better.",
    "not_converged": "The search stopped before it could confirm the maximum.",
    "underdispersed": "Rows near the mode vary clearly less than their standard errors say. The standard "
    "errors may be too large, which hides real effects.",
    "filtered_input": "The input looks filtered to significant rows. A prior learnt from winners alone "
    "shrinks too little: fit on all rows, then filter.",
    "wrong_side": "Many rows lie far on the side of the mode where this prior allows no effect, and they "
    "are shrunk to the mode. Use a two-sided family.",
    "no_null": "Much of the prior lies just beside the mode, and may really be on it. If so, lfsr and "
    's_value are far too small. Use a prior with a point mass, such as npmle with "null_weight": 10.',
    "outlier": "A few estimates dwarf the others and have stretched the prior, so that moderate effects "
    "are shrunk too hard. Remove them if they are errors, or use point_student_t.",
    "empty_group": "A group had no usable row to fit a prior to, so its rows cannot be shrunk.",
    "auto_prior": "The family was chosen from the data.",
}


@dataclass(frozen=True)
class Notice:
    """One warning: a stable `code` for programs and a `message` for people."""

    code: str
    message: str


def notice(code: str, detail: str = "") -> Notice:
    """The warning with this code, led by what is particular to the case."""
    return Notice(code, f"{detail} {MEANINGS[code]}".lstrip())
