"""Turns a slab into its two families: alone, and beside a point mass."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Points
from ebshrink.core.fit.batches import padded_batches
from ebshrink.core.fit.climb import Bounded
from ebshrink.core.fit.guard import CLEAR_GAIN, Guard, refitted
from ebshrink.core.fit.modes import best_null_log_likelihood
from ebshrink.core.fit.profile import SlabForm
from ebshrink.core.fit.slab_guard import determination
from ebshrink.core.fit.slab_modes import best_mode
from ebshrink.core.fit.slab_search import SlabFit, SlabSearch
from ebshrink.core.numerics.arrays import Indices
from ebshrink.core.priors.families.family import MODE, PI, Family, Fitted, Parameter, null_weight_parameter
from ebshrink.core.priors.families.point_mass import fit_point_mass
from ebshrink.core.priors.model import Model
from ebshrink.core.request.notices import notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True)
class Slab:
    """`scale` is of kind scale or rate. A `shape` is fitted within its valid range."""

    name: str
    description: str
    form: SlabForm
    scale: Parameter
    shape: Parameter | None = None
    peaks_at_mode: bool = True

    def families(self) -> tuple["SlabFamily", "SlabFamily"]:
        return (
            SlabFamily(f"point_{self.name}", f"A point mass plus {self.description}.", self, has_null=True),
            SlabFamily(
                self.name, f"{self.description[0].upper()}{self.description[1:]}.", self, has_null=False
            ),
        )


class SlabFamily(Family):
    def __init__(self, name: str, description: str, slab: Slab, *, has_null: bool) -> None:
        self.name, self.description, self.slab = name, description, slab
        self.symmetric, self.side = slab.form.symmetric, int(not slab.form.symmetric)
        self.peaks_at_mode, self.is_light_tailed = slab.peaks_at_mode, not slab.form.costly
        own = [slab.scale, *([slab.shape] if slab.shape else [])]
        self.parameters = [PI, *own, MODE, null_weight_parameter(1.0)] if has_null else [*own, MODE]

    def _flipped(self, value: float | None) -> float | None:
        """From the scale parameter to the scale, or back."""
        return 1 / value if self.slab.scale.kind == "rate" and value is not None else value

    def model(self, prior: Prior) -> Model:
        pi = prior.get("pi", 0.0)
        if pi == 1:
            return Model.null(prior.mode)
        scale, shape = self._flipped(prior[self.slab.scale.name]), self.slab.shape
        assert scale is not None
        return Model(pi, self.slab.form.build(scale, prior[shape.name] if shape else 1.0), prior.mode)

    def free(self, prior: Prior) -> list[str]:
        free = super().free(prior)
        return [name for name in free if name == "mode"] if prior.get("pi") == 1 else free

    def _search(self, prior: Prior) -> SlabSearch:
        shape = self.slab.shape
        return SlabSearch(
            form=self.slab.form,
            pi=prior.get("pi", 0.0),
            scale=self._flipped(prior[self.slab.scale.name]),
            shape=(prior[shape.name] or Bounded(shape.minimum, shape.maximum)) if shape else 1.0,
            null_count=prior.null_weight - 1 if prior.get("pi", 0) is None else 0.0,
        )

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.get("pi") == 1:
            return fit_point_mass(prior, data)
        search = self._search(prior)
        if prior.mode == ESTIMATE:
            plain = best_mode(search, data)
            points = data.survey(plain.mode)
            plain = replace(plain, gain=plain.log_likelihood - best_null_log_likelihood(points))
        else:
            plain = search.at_mode(data, prior.mode)
            points = data.points(search.layout(data, prior.mode, folded=True))

        def refit(tables: Indices, guard: Guard) -> list[SlabFit]:
            return [replace(search, guard=guard).at_mode(data, plain.mode)]

        return self._finished(prior, [data], [plain], points, refit if guarded else None)[0]

    def fit_each(self, prior: Prior, datasets: Sequence[Dataset], guarded: bool = True) -> list[Fitted]:
        """Small datasets of similar size are searched together."""
        small = [data for data in datasets if data.is_small and not data.selection]
        fits: dict[Dataset, Fitted] = {}
        if len(small) > 1 and set(self.free(prior)) <= {"pi", self.slab.scale.name}:
            for batch, tables in padded_batches(small):
                fits |= zip(
                    batch, self._fit_batch(prior, batch, tables.shifted(prior.mode), guarded), strict=True
                )
        return [fits.get(data) or self.fit(prior, data, guarded) for data in datasets]

    def _fit_batch(self, prior: Prior, batch: list[Dataset], tables: Points, guarded: bool) -> list[Fitted]:
        search = self._search(prior)

        def refit(chosen: Indices, guard: Guard) -> list[SlabFit]:
            return replace(search, guard=guard).in_batch(
                Points(tables.rows[chosen], tables.weight[chosen]), prior.mode
            )

        return self._finished(
            prior, batch, search.in_batch(tables, prior.mode), tables, refit if guarded else None
        )

    def _finished(
        self,
        prior: Prior,
        datasets: Sequence[Dataset],
        plain: Sequence[SlabFit],
        tables: Points,
        refit: Callable[[Indices, Guard], list[SlabFit]] | None,
    ) -> list[Fitted]:
        """The plain fits to these tables as priors, after the guard if there is a way to `refit`."""
        free, search = self.free(prior), self._search(prior)
        known = determination(search, plain, tables)
        fits = refitted(plain, known.guard(tables), refit) if refit and known.needs_guard else plain
        finished = []
        for table, (data, first, fit) in enumerate(zip(datasets, plain, fits, strict=True)):
            notices = known.notices(table, is_null=first.scale is None, guarded=bool(refit))
            if fit.scale is None and search.pi:
                fit = replace(fit, scale=search.vanishing_scale(data.any_points(fit.mode), fit.shape))
                notices.append(notice("all_null", "With pi held, the slab shrank onto the mode."))
            elif fit.scale and isinstance(search.shape, Bounded) and fit.shape in astuple(search.shape):
                assert self.slab.shape
                notices.append(notice("at_bound", f"{self.slab.shape.name} is {fit.shape:g}."))
            finished.append(
                Fitted(
                    self._prior_of(prior, free, fit),
                    fit.log_likelihood,
                    converged=first.converged and fit.converged,
                    dimension=len(free),
                    notices=notices,
                    may_be_null=bool(refit) and first.gain < CLEAR_GAIN,
                )
            )
        return finished

    def _prior_of(self, asked: Prior, free: list[str], fit: SlabFit) -> Prior:
        if fit.scale is None and "pi" not in asked:
            return Prior("point_mass", mode=fit.mode)
        values = {"pi": fit.pi, self.slab.scale.name: self._flipped(fit.scale), "mode": fit.mode}
        if self.slab.shape:
            values[self.slab.shape.name] = None if fit.scale is None else fit.shape
        return asked.replace(**{name: values[name] for name in free})
