"""What an experiment is worth before it is run (Azevedo et al. 2020, Journal of Political Economy 128).

The effect μ follows the prior, and z ~ N(μ, s²). A rule ships where z passes its cutoff c, so an effect is
shipped with the chance Φ((μ − c) / s), and every figure is an average of that over the prior.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ebshrink.core.choice.asked import AskedPrior, parse_asked
from ebshrink.core.numerics.arrays import ROOT_TWO_PI, Array, Indices, flushed_exp
from ebshrink.core.numerics.half_line import upper_tail
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.outputs.effects import Effects
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.families.parsing import parse_fixed_prior
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.declaration import LARGEST, SMALLEST
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import refuse_first
from ebshrink.core.request.options import MOST_DESIGNS, PlanRequest
from ebshrink.core.request.results import Planned, Rule

# A cutoff further than this many s beyond every effect ships all of them or none.
_NEVER = 40.0
# In the logarithm of the expected gain over the expected loss, before a last Newton step.
_TOLERANCE = 1e-4
# Under this share, what is shipped has no digits left to describe it.
_LEAST_SHIPPED = 1e-12
# In units of s.
_ROUNDING = 1e-9


def planned(request: PlanRequest) -> Planned:
    prior, (s, sample_size) = _prior_of(request), _designs(request)
    # The test takes the errors as they are stated.
    noise, side = s * prior.noise.get("inflation", 1.0), request.better
    effects = Effects.of(prior, [0.0, request.threshold], float(noise.min()))
    effects, threshold = effects.mirrored() if side < 0 else effects, side * request.threshold

    def rule(cutoff: Array) -> Rule:
        return replace(_rule(effects, threshold, noise, cutoff), cutoff=side * cutoff)

    best = rule(_best_cutoffs(effects, threshold, noise))
    return Planned(s, best, rule(ndtri((1 + request.level) / 2) * s), sample_size, request=request)


def _prior_of(request: PlanRequest) -> AskedPrior:
    family = FAMILIES[parse_fixed_prior(request.prior).family]
    if family.counts or family.name == "flat":
        what = "that of rates" if family.counts else "flat"
        reason = f"must describe the effects of experiments, and this one is {what}"
        raise InputError(f"{reason}. Fit one to past experiments' lifts or arms", "prior")
    prior = parse_asked(request.prior)
    if prior.needs_fit:
        raise InputError("there are no data here to fit a prior to, so give its s_power", "prior")
    return prior


def _designs(request: PlanRequest) -> tuple[Array, Array | None]:
    """Their standard errors, and their sample sizes if those were given."""
    given = [each is not None for each in (request.s, request.sd, request.sample_size)]
    if given not in ([True, False, False], [False, True, True]):
        reason = "give either a list `s` of standard errors, or `sd` with a list `sample_size`"
        raise InputError(reason, "s" if given[0] or not any(given) else "sample_size" if given[1] else "sd")
    field = "s" if request.sd is None else "sample_size"
    values = np.array(getattr(request, field))
    if not 1 <= len(values) <= MOST_DESIGNS:
        raise InputError(f"must list 1 to {MOST_DESIGNS:,} designs", field)
    # A lift is the difference of two arms' means.
    s = values if request.sd is None else request.sd * np.sqrt(2 / values)
    refuse_first(~(values > 0), "must be above 0. Commas part the designs, and not thousands", field)
    reason = f"must give a standard error from {SMALLEST:g} to {LARGEST:g}"
    refuse_first(~((s >= SMALLEST) & (s <= LARGEST)), reason, field)
    return s, None if request.sd is None else values


def _best_cutoffs(effects: Effects, threshold: float, s: Array) -> Array:
    """The z at which the posterior mean is the threshold, where the expected gain and loss are equal."""
    gaps, log_weights = effects.places - threshold, np.log(effects.weights)
    if not gaps[0] < 0 < gaps[-1]:
        return np.full(len(s), -np.inf if gaps[-1] > 0 else np.inf)
    sides = np.maximum([gaps, -gaps], 0.0)
    sides = np.vstack([sides, np.square(sides)]).T

    def solve(block: slice) -> Array:
        def equations(designs: Indices) -> Equation:
            precision = s[block][designs, None] ** -2
            at_threshold = log_weights - 0.5 * precision * np.square(gaps)

            def equation(z: Array) -> tuple[Array, Array]:
                logs = at_threshold + (z[:, None] * precision) * gaps
                posterior = flushed_exp(logs - logs.max(axis=1, keepdims=True))
                # The logarithm of their ratio is nearly straight in z, even beside a point mass.
                gain, loss, gain_slope, loss_slope = (posterior @ sides).T
                return np.log(gain / loss), precision[:, 0] * (gain_slope / gain + loss_slope / loss)

            return equation

        # Under a prior much narrower than the noise, z must be very large to move the mean.
        reach = np.abs(gaps).max() + _NEVER * s[block] * (1 + s[block] / min(-gaps[0], gaps[-1]))
        return solve_increasing(equations, np.zeros(len(reach)), -reach, reach, _TOLERANCE)

    found = np.concatenate(map_blocks(solve, len(s), len(gaps)))
    return threshold + np.where(np.abs(found) > _ROUNDING * s, found, 0.0)


def _rule(effects: Effects, threshold: float, s: Array, cutoff: Array) -> Rule:
    x, weights = effects.places, effects.weights
    terms = (weights * np.array([np.ones(len(x)), x, x < threshold, x == 0])).T

    def sums(block: slice) -> Array:
        t = ((cutoff[block, None] - x) / s[block, None]).clip(-_NEVER, _NEVER)
        # E[z − μ; z > c] = s φ((c − μ) / s).
        luck = s[block] * (flushed_exp(-0.5 * t * t) @ weights) / ROOT_TWO_PI
        return np.column_stack([upper_tail(t) @ terms, luck])

    shipped, total, wrong, null, luck = np.vstack(map_blocks(sums, len(s), len(x))).T
    total = total if effects.has_mean else np.full(len(s), np.inf)
    known = np.where(shipped > _LEAST_SHIPPED, 1.0, np.nan)
    return Rule(
        cutoff=cutoff,
        share_shipped=np.minimum(shipped, 1.0),
        expected_gain=total - threshold * shipped,
        share_wrong=known * wrong / shipped,
        share_null=known * null / shipped,
        exaggeration=np.where(total > 0, known * (1 + luck / total), np.nan),
    )
