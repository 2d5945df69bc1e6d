"""The one problem that every fit of a prior is a case of:

    maximise over θ and x:   Σᵢ weightᵢ log[ (x · L(θ))ᵢ / (x · C(θ))ᵢ ] + penalty(x, θ)

| Part | What it is | Where it is decided |
|---|---|---|
| components, θ | a null and a slab, a list or a grid; their scales, shapes and modes | `priors/families/` |
| L | each row's evidence under each component | `likelihoods/` |
| C | its selection probability under w, which is 1 in a complete table | `likelihoods/selection.py` |
| w | the rule that kept the rows: given, saved or found | `noise.py`, `edge.py` |
| x | the components' weights, for a given θ | `weights.py` |
| θ | found by a scan and then local maximisation | `search.py`, and for the mode `free_mode.py` |
| penalty | `null_weight` and the guard, both as pseudo-counts | `penalty.py` |

`parametric.py` poses it for components that a family lists, and `nonparametric.py` for a grid that is laid
out by the data. `rate_mixture.py` needs only the weights. `fitting.py` runs them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.fit.penalty import Penalty
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.family import Family
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True, eq=False)
class View:
    """One table's points, or a batch's, for a prior at `mode`. They are measured from the layout's centre."""

    points: Points
    layout: Layout
    mode: float


@dataclass(frozen=True, eq=False)
class Solution:
    """`objective` includes the penalty. `dimension` counts the numbers that were fitted, but for the mode."""

    prior: Prior
    objective: float
    log_likelihood: float
    converged: bool
    dimension: float
    # Whether it is the point mass alone.
    is_null: bool
    # θ and x, for another search to start from.
    values: Sequence[float] = ()
    weights: Sequence[float] = ()
    notices: Sequence[Notice] = ()

    @property
    def mode(self) -> float:
        return float(self.prior.mode)


class Problem(ABC):
    """For an `asked` prior of this family, with None for each free parameter."""

    # Whether π is among the weights that are fitted.
    is_pi_free: bool
    # Whether a batch of small tables can be solved at once.
    is_batched = False

    def __init__(self, family: Family, asked: Prior) -> None:
        self.family, self.asked = family, asked

    @abstractmethod
    def view(self, data: Dataset, mode: float) -> View:
        """The summary of the rows that suits these components."""

    @abstractmethod
    def solve(self, view: View) -> list[Solution]:
        """Each table's maximum at the view's mode, with no penalty but `null_weight`."""

    @abstractmethod
    def solve_under(self, guard: Penalty, view: View, plain: Sequence[Solution]) -> list[Solution]:
        """The same under the guard too."""

    def with_tails(self, view: View, solutions: Sequence[Solution], gain: Array) -> Sequence[Solution]:
        """The guard's last step, for components that would otherwise end at the last row."""
        return solutions

    def null_log_likelihood(self, view: View) -> Array:
        """Of each table, under the point mass that the guard measures a fit against."""
        return np.atleast_1d(view.points.shifted(view.mode - view.layout.centre).null_log_likelihood)

    def pi_slack(self, view: View, plain: Sequence[Solution]) -> Array:
        """How much larger each π could be. It is 0 under priors so flexible that nothing bounds π."""
        return np.zeros(len(plain))
