"""The same rows in many conditions."""

from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    JointRequest,
)
from ebshrink.estimation import JointEstimate


@takes(JointRequest)
def estimate_joint(request: JointRequest) -> JointEstimate:
    """Shrink the same rows in many conditions at once, so that each condition borrows from the others.

    Row i has a vector of estimates. Its effects come from a mixture of normals, in which each covariance
    Uₖ is a pattern of sharing between the conditions [1]_::

        zᵢ ~ N(μᵢ, Sᵢ C Sᵢ),    μᵢ ~ Σₖ weightₖ N(mode, Uₖ)

    Sᵢ is the diagonal matrix of the row's standard errors, and C is their correlation. The patterns, their
    weights and C are learnt from the rows. A missing cell still gets a posterior. `z` and `s` may be lists
    of rows, arrays, or pandas or Polars data frames.

    Returns
    -------
    JointEstimate
        With these attributes:

        posterior : dict of ndarray
            Each output, as rows × conditions.
        contrasts : dict of ndarray or None
            If there are contrasts, the same outputs as rows × `contrast_names`.
        sharing : ndarray
            ``sharing[a, b]`` is the share of the effects found in a or b that agree in sign and within a
            factor of 2.
        prior : Prior
            With `conditions`, `correlation` and `components`. Pass it as `prior` to score new rows.
        fit, warnings
            As for `estimate`.

    See Also
    --------
    estimate, draws_joint

    References
    ----------
    .. [1] S. M. Urbut, G. Wang, P. Carbonetto and M. Stephens, "Flexible statistical methods for estimating
       and testing effects in genomic studies with multiple conditions", Nature Genetics 51, 187-195, 2019.

    Examples
    --------
    The first two conditions have the same effects, and the third has none. Learning that lowers the error.

    >>> import numpy as np
    >>> import ebshrink
    >>> rng = np.random.default_rng(0)
    >>> effect = rng.normal(0, 2, (1000, 1)) * (rng.random((1000, 1)) < 0.3) * [1, 1, 0]
    >>> z = rng.normal(effect, 1)
    >>> together = ebshrink.estimate_joint(z, 1, outputs=["mean"]).posterior["mean"][:, 0]
    >>> alone = ebshrink.estimate(z[:, 0], 1).posterior["mean"]
    >>> print(np.mean((together - effect[:, 0]) ** 2) < 0.8 * np.mean((alone - effect[:, 0]) ** 2))
    True

    If two conditions share one effect from N(0, 1), its posterior mean is Σz / (1 + the cells seen).

    >>> prior = {"components": [{"weight": 1, "covariance": [[1, 1], [1, 1]]}]}
    >>> ebshrink.estimate_joint([[2, 4], [3, None]], 1, prior=prior, correlation="none").posterior["mean"]
    array([[2. , 2. ],
           [1.5, 1.5]])
    """
    # Its clustering takes a while to load.
    from ebshrink.core.joint.pipeline import shrink_jointly

    return JointEstimate(**vars(shrink_jointly(request)))
