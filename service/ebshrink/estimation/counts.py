"""Rates behind counts."""

from ebshrink.core.in_memory import (
    shrink_counts,
)
from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    CountsRequest,
)
from ebshrink.estimation import CountsEstimate


@takes(CountsRequest)
def estimate_counts(request: CountsRequest) -> CountsEstimate:
    """Shrink the rates behind counts of `events`, out of `trials` or over `exposure`.

    The counts keep their own likelihood, so small ones and zeros need no correction::

        eventsᵢ ~ Binomial(trialsᵢ, rateᵢ),      rateᵢ ~ Beta(alpha, beta)
        eventsᵢ ~ Poisson(exposureᵢ · rateᵢ),    rateᵢ ~ Gamma(shape, rate)

    The prior is fitted by its marginal likelihood [1]_. Every output is on the scale of the rate.

    Returns
    -------
    CountsEstimate
        With these attributes:

        posterior : dict of ndarray
            A column for each output: by default, `mean` and `sd`.
        prior, fit, warnings, population
            As for `estimate`. With `group`, all but `warnings` are None.
        groups : list of GroupFit or None
            With `group`, as for `estimate_grouped`.

    See Also
    --------
    estimate, draws_counts

    References
    ----------
    .. [1] D. Clayton and J. Kaldor, "Empirical Bayes estimates of age-standardized relative risks for use
       in disease mapping", Biometrics 43, 671-681, 1987.

    Examples
    --------
    Under Beta(α, β), the posterior mean is (events + α) / (trials + α + β).

    >>> import numpy as np
    >>> import ebshrink
    >>> prior = {"family": "beta", "alpha": 2, "beta": 8}
    >>> ebshrink.estimate_counts([0, 48], trials=[10, 90], prior=prior).posterior["mean"]
    array([0.1, 0.5])

    A fit recovers the mean of the rates that made these Poisson counts, which is 1.

    >>> rng = np.random.default_rng(0)
    >>> exposure = rng.uniform(1, 20, 2000)
    >>> events = rng.poisson(exposure * rng.gamma(4, 1 / 4, 2000))
    >>> prior = ebshrink.estimate_counts(events, exposure=exposure).prior
    >>> round(prior.shape / prior.rate, 1)
    1.0
    """
    return CountsEstimate(**vars(shrink_counts(request)))
