"""Noise that is wider or narrower than every s says, by one factor."""

from dataclasses import dataclass, replace

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.base import NoiseModel
from ebshrink.core.request.declaration import Kind, option
from ebshrink.core.request.options import INFLATION_LIMITS


@dataclass(frozen=True, kw_only=True)
class Inflation(NoiseModel):
    inflation: float = option(Kind.NUMBER, "A factor on every s.", within=INFLATION_LIMITS)

    def applied(self, rows: Rows) -> Rows:
        return replace(rows, s=rows.s * self.inflation)
