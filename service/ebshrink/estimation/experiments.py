"""Experiments: the lifts of their arms, and the worth of the next one."""

from ebshrink.core.arms.pipeline import shrink_arms
from ebshrink.core.outputs.planning import planned
from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    ArmsRequest,
    PlanRequest,
)
from ebshrink.estimation import ArmsEstimate, Plan


@takes(ArmsRequest)
def estimate_arms(request: ArmsRequest) -> ArmsEstimate:
    """Shrink each arm's lift over its control, and give its chance of being its experiment's best.

    There is a row for each arm, the controls too: its mean `z` with its error `s`, or `events` out of
    `trials`. An experiment's arms share an unknown baseline b, so their lifts share the control's noise::

        control: z₀ ~ N(b, s₀²),    other arms: zⱼ ~ N(b + liftⱼ, sⱼ²),    liftⱼ ~ g

    g is fitted to the lifts taken one at a time, which is a composite likelihood [1]_. The fit also says
    whether the control is itself one more draw, as among headlines. Fit an archive of experiments, losers
    included, and pass the returned prior to score a new one.

    Returns
    -------
    ArmsEstimate
        With these attributes:

        posterior : dict of ndarray
            A column for each output, of the lifts. A control's lift is 0. By default: `mean`, `sd`,
            `null_probability`, `lfsr`, `sparse_estimate`, `probability_above` and `probability_best`.
        prior, fit, warnings, population
            As for `estimate`.
        total : dict or None
            With `weights`, the `mean`, `sd`, `lower` and `upper` of the weighted sum of the lifts.
        groups : list of GroupFit or None
            With `group`, as for `estimate_grouped`. It then stands for the fields of one fit.

    See Also
    --------
    plan : What the next experiment is worth, under the same prior.

    References
    ----------
    .. [1] C. Varin, N. Reid and D. Firth, "An overview of composite likelihood methods", Statistica Sinica
       21, 5-42, 2011.

    Examples
    --------
    B leads by 2, with a variance of 0.6² + 0.8² = 1. Under N(0, 1) its lift is then N(1, 1/2), which is
    positive with the chance Φ(√2), or about 0.9.

    >>> import ebshrink
    >>> result = ebshrink.estimate_arms(
    ...     arm=["control", "B"], z=[10, 12], s=[0.6, 0.8], prior={"family": "normal", "sigma": 1}
    ... )
    >>> result.posterior["mean"].round(2)
    array([0., 1.])
    >>> result.posterior["probability_best"].round(1)
    array([0.1, 0.9])
    """
    return ArmsEstimate(**vars(shrink_arms(request)))


@takes(PlanRequest)
def plan(request: PlanRequest) -> Plan:
    """Say what an experiment of each size is worth, and where its bar for shipping should stand.

    `prior` is that of the true lifts μ, as `estimate` or `estimate_arms` fitted it to past experiments. A
    design will give z ~ N(μ, s²). The best rule ships where the posterior mean passes the threshold, and
    under it the experiment is worth [1]_::

        E[max(E[μ | z] − threshold, 0)]

    Returns
    -------
    Plan
        With these attributes:

        s, sample_size : ndarray
            The designs. `sample_size` is None unless it was given.
        best, significance : Rule
            The best rule, and that of shipping a significant gain. Each has these arrays, by design: the
            `cutoff` that z must pass, `share_shipped`, and the `expected_gain` over the threshold. Of the
            shipped changes, `share_wrong` fall short of the threshold and `share_null` do nothing;
            `exaggeration` is their mean estimate over their mean effect.

    References
    ----------
    .. [1] E. M. Azevedo, A. Deng, J. L. Montiel Olea, J. Rao and E. G. Weyl, "A/B testing with fat tails",
       Journal of Political Economy 128, 4614-4672, 2020.

    Examples
    --------
    Under N(0, σ²), the best rule ships every positive estimate and gains σ² / √(2π (σ² + s²)).

    >>> import ebshrink
    >>> result = ebshrink.plan({"family": "normal", "sigma": 4}, [3])
    >>> result.best.share_shipped.round(2), result.best.expected_gain.round(2)
    (array([0.5]), array([1.28]))

    Waiting for z > 1.96 s gives up half of that.

    >>> result.significance.cutoff.round(2), result.significance.expected_gain.round(2)
    (array([5.88]), array([0.64]))
    """
    return Plan(**vars(planned(request)))
