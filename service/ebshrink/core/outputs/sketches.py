"""Each row's posterior as a few pieces of even density, so that all the rows can be laid on one line."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.parallel import BLOCK_VALUES, map_blocks
from ebshrink.core.priors.model import Model, Shrinkage

# A row's own edges are evenly spaced about its mean. Many or costly rows get fewer, to keep to about
# _BUDGET values, and below _THOROUGH they go without the far edges and those at the peak.
_MOST_EDGES, _THOROUGH, _FEWEST_EDGES = 40, 16, 6
_BUDGET, _ALWAYS_THOROUGH_ROWS = 8e6, 40_000
# In posterior sds.
_REACH, _FAR_EDGES = 5.0, (6.5, 9.0, 14.0, 25.0)
# From the mode, in typical posterior sds. A row needs these for a narrow peak there, whatever its own sd.
_PEAK_EDGES = np.geomspace(1 / 50, 2, 12)
# Ties are broken at random by spreading each atom over neighbouring floats, this many for all the atoms.
_TIE_EDGES = 24
# Own edges keep this many floats apart, and so clear of those.
_CLEARANCE = 1e4
_NEGLIGIBLE_MASS = 1e-14


@dataclass(frozen=True, eq=False)
class Sketches:
    """Row after row: rising `edges`, and the probability `above` each, which falls from 1 to 0."""

    edges: Array
    above: Array
    sizes: Indices

    @classmethod
    def of(cls, edges: Array, above: Array) -> "Sketches":
        """From arrays of shape (edges, rows), in any order along the first axis."""
        edges, above = np.sort(edges.T), -np.sort(-above.T.clip(0, 1))
        above[:, 0], above[:, -1] = 1.0, 0.0
        has_mass = np.pad(np.diff(above) < -_NEGLIGIBLE_MASS, ((0, 0), (1, 1)))
        is_kept = has_mass[:, :-1] | has_mass[:, 1:]
        return cls(edges[is_kept], above[is_kept], is_kept.sum(axis=1))

    def mirrored(self) -> "Sketches":
        """Those of minus each effect."""
        ends = self.sizes.cumsum()
        order = (2 * ends - self.sizes - 1).repeat(self.sizes) - np.arange(len(self.edges))
        return Sketches(-self.edges[order], 1 - self.above[order], self.sizes)

    def each(self) -> Iterator[tuple[Array, Array]]:
        ends = self.sizes.cumsum()[:-1]
        return zip(np.split(self.edges, ends), np.split(self.above, ends), strict=True)

    @classmethod
    def joined(cls, parts: Sequence["Sketches"]) -> "Sketches":
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))


def atoms_of(model: Model) -> Array:
    """Of shape (atoms, 1 or rows), measured from the mode."""
    atoms = model.slab.atoms
    return np.vstack([np.zeros(atoms.shape[1]), atoms]) if np.any(model.pi) else atoms


def _probability_above(model: Model, rows: Rows, x: Array) -> Array:
    """P(μ > x), for x of shape (places, rows), measured from the mode."""

    def above(posterior: Shrinkage, place: Array) -> Array:
        return posterior.slab_probability * posterior.slab.tail(place, 1) + posterior.null_probability * (
            place < 0
        )

    if x.size * model.slab.cost_on(rows) <= BLOCK_VALUES:
        repeated = np.tile(np.arange(len(rows)), len(x))
        return above(model.take(repeated).given(rows[repeated]), x.ravel()).reshape(x.shape)
    posterior = model.given(rows)
    return np.array([above(posterior, place) for place in x])


def moments(model: Model, rows: Rows) -> Array:
    """Each row's posterior mean, measured from the mode, and its variance."""

    def work(block: slice) -> Array:
        posterior = model.take(block).given(rows[block])
        return np.array(np.broadcast_arrays(posterior.mean, posterior.variance))

    return np.hstack(map_blocks(work, len(rows), model.slab.cost_on(rows)))


def sketch_posteriors(model: Model, rows: Rows) -> Sketches:
    cost = model.slab.cost * rows.nodes
    mean, variance = moments(model, rows)
    sd = np.maximum(np.sqrt(variance), _CLEARANCE * np.spacing(np.abs(mean) + np.abs(model.mode)))
    least = _THOROUGH if len(rows) <= _ALWAYS_THOROUGH_ROWS else _FEWEST_EDGES
    count = 2 * int(np.clip(_BUDGET / (len(rows) * max(cost, _THOROUGH)), least, _MOST_EDGES) / 2)
    steps = np.linspace(-1, 1, count)[:, None] * min(_REACH, math.sqrt(count))
    at_peak = np.empty((0, 1))
    if count >= _THOROUGH:
        at_peak = np.outer((-1, 1), np.median(sd) * _PEAK_EDGES).reshape(-1, 1)
        steps = np.vstack([steps, np.outer((-1, 1), _FAR_EDGES).reshape(-1, 1)])

    def work(block: slice) -> Sketches:
        own, across = model.take(block), np.zeros(len(mean[block]))
        x = np.vstack([mean[block] + sd[block] * steps, at_peak + across])
        atoms = atoms_of(own) + across
        above = _probability_above(own, rows[block], np.vstack([x, np.nextafter(atoms, -np.inf), atoms]))
        with_atom, past_atom = np.split(above[len(x) :], 2)
        tie_edges, tie_above = _spread(atoms + own.mode, with_atom, past_atom, len(atoms))
        return Sketches.of(np.vstack([x + own.mode, tie_edges]), np.vstack([above[: len(x)], tie_above]))

    return Sketches.joined(map_blocks(work, len(rows), max(model.slab.cost_on(rows), 4)))


def sketch_exact(z: Array, model: Model | None) -> Sketches:
    """For effects that are known. They may tie with the atoms of this model."""
    atoms = len(atoms_of(model)) if model else 0
    return Sketches.of(*_spread(z[None], np.ones((1, len(z))), np.zeros((1, len(z))), atoms))


def _spread(atoms: Array, with_atom: Array, past_atom: Array, atom_count: int) -> tuple[Array, Array]:
    """Edges just below each atom, over which the probability falls from `with_atom` to `past_atom`."""
    count = max(_TIE_EDGES // max(atom_count, 1), 4)
    below = np.arange(count)[:, None, None]
    # The pieces are smallest at the ends, where the limits of an interval fall.
    share = np.square(np.sin(np.pi / 2 * below / (count - 1)))
    edges, above = atoms - below * np.spacing(np.abs(atoms)), past_atom + share * (with_atom - past_atom)
    return edges.reshape(-1, atoms.shape[1]), above.reshape(-1, atoms.shape[1])
