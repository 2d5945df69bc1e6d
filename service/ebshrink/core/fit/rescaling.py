"""The rows as a prior is fitted to them: without a power of s, and with overstated errors reduced."""

import math
from dataclasses import dataclass, replace

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset, SummarisedDataset
from ebshrink.core.data.points import Points
from ebshrink.core.fit.overstated import Overstatement
from ebshrink.core.priors.power import NO_POWER, Power


@dataclass(frozen=True, eq=False)
class Rescaling:
    """A power stretches effects about `mode`. Under selection that is 0, and the rule is free of scale."""

    overstatement: Overstatement | None = None
    power: Power = NO_POWER
    mode: float = 0.0
    # The errors are multiplied by their overstatement's κ to this power.
    times: int = 1

    def __bool__(self) -> bool:
        return bool(self.overstatement or self.power)

    def rows(self, rows: Rows) -> Rows:
        unstretched = self.power.unstretched(rows, self.mode)
        if not self.overstatement:
            return unstretched
        return rows.at(unstretched.z, unstretched.s * self.overstatement.at(rows) ** self.times)

    def points(self, points: Points) -> Points:
        """For points that are measured from the mode."""
        if not self:
            return points
        changed = Points(replace(self, mode=0.0).rows(points.rows), points.weight)
        return changed.selected_by(points.selection.rule) if points.selection else changed

    def dataset(self, data: Dataset, *, is_rough: bool = False) -> Dataset:
        if not self:
            return data
        changed = SummarisedDataset(data, self.rows, self.mode) if is_rough else data.changed(self.rows)
        if data.selection:
            changed.select(data.selection.rule)
        return changed

    def log_stretch(self, data: Dataset) -> float:
        """Its sum over the rows, by which their log-likelihood exceeds that in their own units."""
        if not self.power:
            return 0.0
        log_s = float(data.any_points(self.mode).log_typical_s)
        return data.count * self.power.power * (log_s - math.log(self.power.unit))


AS_GIVEN = Rescaling()
