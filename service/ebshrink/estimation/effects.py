"""Estimates with standard errors: their columns, their total, and a ranking of families."""

from dataclasses import replace

from ebshrink.core.choice.asked import parse_asked
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.table import read_rows
from ebshrink.core.in_memory import (
    fit_table,
    plan_for,
    score_table,
    shrink,
    shrink_groups,
)
from ebshrink.core.outputs.registry import Need
from ebshrink.core.outputs.totals import read_weights, total_under
from ebshrink.core.pipeline import contest_of, models_of, with_noise
from ebshrink.core.priors.families.registry import AUTO
from ebshrink.core.request.calls import takes
from ebshrink.core.request.covariate_columns import named_columns
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import (
    CompareRequest,
    EstimateRequest,
    GroupedRequest,
    TotalRequest,
)
from ebshrink.core.request.results import (
    Comparison,
    RankedPrior,
    Total,
)
from ebshrink.estimation import Estimate, GroupedEstimate

MOST_PRIORS = 50


@takes(EstimateRequest)
def estimate(request: EstimateRequest) -> Estimate:
    """Fit a prior to estimates `z` with standard errors `s`, and shrink each towards it.

    Each estimate is a true effect plus noise, and the effects come from one prior g::

        zᵢ ~ N(μᵢ, sᵢ²),    μᵢ ~ g

    g is the member of a family that maximises Σᵢ log ∫ N(zᵢ; μ, sᵢ²) dg(μ) [1]_, under a small penalty that
    keeps it off the family's boundaries. The default family is a point mass plus a Laplace distribution [2]_.
    Each output describes the posterior of μᵢ; for the error rates `lfsr` and `s_value`, see [3]_.

    Columns may be lists, arrays, or pandas or Polars columns. They are paired by position.

    Returns
    -------
    Estimate
        With these attributes:

        prior : Prior
            The fitted prior. Pass it as `prior` to score new rows without a fit.
        fit : Fit
            `log_likelihood`, `converged`, the names of the `fitted` parameters, and the rows given and
            used, `n` and `n_used`.
        posterior : dict of ndarray
            A column for each output, with NaN for a missing row. By default: `mean`, `sd`,
            `null_probability`, `lfsr`, `sparse_estimate` and `z_star`. Others include `lower`, `upper`,
            `s_value`, `q_value`, `probability_above` and `rank`.
        warnings : list of Notice
            Reasons for caution, each with a `code` and a `message`. None is raised or printed.
        population : Population or None
            If it was asked for: the effects' `mean` and `sd`, `i_squared`, and the range of a `new_effect`.

    Raises
    ------
    InputError
        If the input cannot be used. It names the `field` and the first bad `row`.

    See Also
    --------
    estimate_grouped, estimate_counts, estimate_joint, estimate_arms, priors

    References
    ----------
    .. [1] J. Willwerscheid, P. Carbonetto and M. Stephens, "ebnm: an R package for solving the empirical
       Bayes normal means problem using a variety of prior families", Journal of Statistical Software
       114(3), 2025.
    .. [2] I. M. Johnstone and B. W. Silverman, "Needles and straw in haystacks: empirical Bayes estimates
       of possibly sparse sequences", Annals of Statistics 32, 1594-1649, 2004.
    .. [3] M. Stephens, "False discovery rates: a new deal", Biostatistics 18, 275-294, 2017.

    Examples
    --------
    Four in five of these effects are 0. The fit finds that share, and more than halves the squared error.

    >>> import numpy as np
    >>> import ebshrink
    >>> rng = np.random.default_rng(0)
    >>> effect = rng.laplace(0, 2, 10_000) * (rng.random(10_000) < 0.2)
    >>> z = rng.normal(effect, 1)
    >>> result = ebshrink.estimate(z, 1, outputs=["mean", "lower", "upper"])
    >>> round(result.prior.pi, 1)
    0.8
    >>> mean, lower, upper = result.posterior.values()
    >>> print(np.mean((mean - effect) ** 2) < np.mean((z - effect) ** 2) / 2)
    True
    >>> print(np.mean((lower <= effect) & (effect <= upper)) > 0.93)
    True

    Parameters that are given are held. Under N(0, σ²), the posterior mean is z σ² / (σ² + s²).

    >>> ebshrink.estimate([5, 5], [1, 2], prior={"family": "normal", "sigma": 2}).posterior["mean"]
    array([4. , 2.5])
    """
    return Estimate(**vars(shrink(request)))


@takes(GroupedRequest)
def estimate_grouped(request: GroupedRequest) -> GroupedEstimate:
    """Shrink the estimates of each group towards a prior of its own.

    Each label in `group` gets what `estimate` would give its rows alone. This is also the fast way to solve
    many small problems.

    Returns
    -------
    GroupedEstimate
        With these attributes:

        groups : list of GroupFit
            In order of first appearance. Each has its label as text, `group`, and the `prior`, `fit`,
            `warnings` and `population` of `estimate`. Pass the list as `groups` to score new rows.
        posterior : dict of ndarray
            As for `estimate`, in the order of the input.
        warnings : list of Notice
            Those about the table as a whole.

    See Also
    --------
    estimate : The model, and its references.

    Examples
    --------
    With s = 1, the likeliest N(0, σ²) has σ² = mean(z²) − 1, which is 1 in one group and 9 in the other.

    >>> import ebshrink
    >>> result = ebshrink.estimate_grouped(
    ...     [0, 2, -2, 4], 1, ["a", "a", "b", "b"], prior="normal", plain_maximum=True
    ... )
    >>> {each.group: round(each.prior.sigma, 2) for each in result.groups}
    {'a': 1.0, 'b': 3.0}
    >>> result.posterior["mean"].round(2)
    array([ 0. ,  1. , -1.8,  3.6])
    """
    if request.group is None:
        raise InputError("must be a flat list with a label for each row", "group")
    return GroupedEstimate(**vars(shrink_groups(request)))


@takes(CompareRequest)
def compare(request: CompareRequest) -> Comparison:
    """Fit several priors to the same estimates, and rank them.

    The score is the Bayesian information criterion [1]_, on the scale of a log-likelihood. For k fitted
    numbers and n rows::

        score = log-likelihood − k · max(1, log(n) / 2)

    Returns
    -------
    Comparison
        With these attributes:

        ranking : list of RankedPrior
            Best first. Each has the fitted `prior`, its `fit` and its `score`.
        warnings : list of Notice
            Those of the best prior.

    See Also
    --------
    estimate : With ``prior="auto"``, it chooses a family and shrinks under it.

    References
    ----------
    .. [1] G. Schwarz, "Estimating the dimension of a model", Annals of Statistics 6, 461-464, 1978.

    Examples
    --------
    The family that made the effects comes first.

    >>> import numpy as np
    >>> import ebshrink
    >>> rng = np.random.default_rng(0)
    >>> z = rng.normal(rng.laplace(0, 3, 2000), 1)
    >>> result = ebshrink.compare(z, 1, priors=["normal", "laplace"])
    >>> [each.prior.family for each in result.ranking]
    ['laplace', 'normal']
    """
    priors, names = request.priors, list(named_columns(request.covariates))
    if priors is not None and not (isinstance(priors, list | tuple) and 1 <= len(priors) <= MOST_PRIORS):
        raise InputError(f"must be a list of 1 to {MOST_PRIORS} priors", "priors")
    listed = [
        parse_asked(each, f"priors[{row}]", request.mode, covariates=names)
        for row, each in enumerate(priors or ())
    ]
    for row, each in enumerate(listed):
        if each.prior.family in (AUTO, "flat"):
            raise InputError(f"{each.prior.family} has no likelihood of its own to rank", "priors", row)
    plan, table = plan_for(request, outputs=()), read_rows(request)
    plan.priors(table.labels, table.counts)  # refuses a table with no usable row
    data = ArrayDataset.of(table.batch(table.usable_by_label[0]))
    asked = listed[0] if listed else parse_asked(AUTO, mode=request.mode, covariates=names)
    noise = next((each.noise for each in listed if each.noise), asked.noise)
    if any(each.noise not in (noise, {}) for each in listed):
        raise InputError("must all have the same noise, or their likelihoods cannot be compared", "priors")
    first = next((each for each in listed if each.needs_fit), asked)
    (seen,) = with_noise(plan, [replace(first, noise=noise)], [data])
    fits = [contest_of(plan, each.for_noise_of(seen)).chosen([seen])[0] for each in listed]
    if not listed:
        (fits,) = replace(contest_of(plan, asked), is_comparison=True).candidates([seen])
    ranked = []
    for candidate, model in zip(fits, models_of(plan, fits), strict=True):
        (whole,) = score_table(plan, [model], table).groups
        assert whole.fit.log_likelihood is not None
        score = whole.fit.log_likelihood - candidate.penalty
        ranked.append((RankedPrior(model.prior, whole.fit, score), whole.warnings))
    ranked.sort(key=lambda pair: -pair[0].score)
    return Comparison([each for each, _ in ranked], ranked[0][1])


@takes(TotalRequest)
def total(request: TotalRequest) -> Total:
    """Estimate a weighted total of the effects, such as what the winning experiments add up to.

    Under the model of `estimate`, this describes the posterior of::

        T = Σᵢ weightᵢ μᵢ

    Give all the rows, with a weight of 0 for those that do not count. The prior is fitted to them all, and
    so the weights may be chosen by looking at `z` [1]_. A missing row adds nothing.

    Returns
    -------
    Total
        With these attributes:

        mean, sd : float
            The posterior mean and standard deviation of T.
        lower, upper : float
            The ends of its interval at the level. They and `sd` allow for the error in a fitted prior.
        prior, fit, warnings
            As for `estimate`.

    References
    ----------
    .. [1] D. Yekutieli, "Adjusted Bayesian inference for selected parameters", Journal of the Royal
       Statistical Society B 74, 515-541, 2012.

    Examples
    --------
    Under N(0, 1) with s = 1, each effect's posterior is N(z / 2, 1 / 2). So the two winners, whose
    estimates add up to 8, have a total of N(4, 1).

    >>> import numpy as np
    >>> import ebshrink
    >>> z = np.array([3, -1, 0.5, 5])
    >>> result = ebshrink.total(z, 1, weights=z > 2, prior={"family": "normal", "sigma": 1})
    >>> print(np.round([result.mean, result.sd, result.lower, result.upper], 1))
    [4. 1. 2. 6.]
    """
    plan = plan_for(request, outputs=())
    table = read_rows(request)
    # No column is wanted, but the prior's uncertainty is.
    plan = replace(plan, choice=replace(plan.choice, all_needs=Need.INTERVAL))
    weights = read_weights(1.0 if request.weights is None else request.weights, table.z)
    (model,) = fit_table(plan, table)
    assert model
    mean, sd, lower, upper = total_under(
        model.scorer, table, table.usable_by_label[0], weights, request.level
    )
    exact = float(weights[table.exact] @ table.z[table.exact])
    (whole,) = score_table(plan, [model], table).groups
    return Total(exact + mean, sd, exact + lower, exact + upper, model.prior, whole.fit, whole.warnings)
