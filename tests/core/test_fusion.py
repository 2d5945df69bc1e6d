"""A compiled formula gives NumPy's digits, so no result depends on whether the compiler has run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import ndtr

import ebshrink
from ebshrink.core.arrays import quietly
from ebshrink.core.fusion import assembly, dispatch, fused, look_up
from ebshrink.core.fusion.compiled import Compiled
from tests.oracle import simulate

AWKWARD = np.array([0, 1, -1, 0.5, -2.5, 1e-310, 1e300, -1e300, np.inf, -np.inf, np.nan, 700])


@pytest.fixture
def both_ways(monkeypatch):
    """A call's result under NumPy and once compiled, and how many formulas then ran as machine code."""

    def run(call):
        dispatch._variant.cache_clear()
        for limit in ("SECONDS_IN_ALL", "SECONDS_EACH"):
            monkeypatch.setattr(dispatch, limit, np.inf)
        plain = call()
        for limit in ("SECONDS_IN_ALL", "SECONDS_EACH"):
            monkeypatch.setattr(dispatch, limit, 0)
        call()
        dispatch.in_background(lambda: None).result()
        call()  # the first compiled call is checked against NumPy, and returns NumPy's answer
        used, original = set(), Compiled.__call__

        def spy(compiled, arguments):
            found = original(compiled, arguments)
            used.update([compiled] * (found is not None))
            return found

        monkeypatch.setattr(Compiled, "__call__", spy)
        return plain, call(), len(used)

    return run


def test_every_compiled_operation_on_awkward_numbers(both_ways):
    ufuncs = [each for each in assembly._CODE if isinstance(each, np.ufunc)]

    @fused
    def everything(x, y):
        found = [1.0 * each(*(x, y)[: each.nin]) for each in [*ufuncs, np.exp, np.hypot, ndtr]]
        return [*found, np.where(x < y, x, 2.0), *look_up([np.arange(5.0)], np.minimum(np.abs(x), 1e9))]

    x, y = AWKWARD.repeat(len(AWKWARD)), np.tile(AWKWARD, len(AWKWARD))
    plain, compiled, used = both_ways(quietly(lambda: everything(x, y)))
    assert used == 1
    assert_array_equal(compiled, plain, strict=True)


@pytest.mark.parametrize("length", [15, 16, 17, 255, 257, 600])
def test_any_length_stride_and_broadcast(both_ways, length):
    formula = fused(lambda x, column, whole, number: [np.log(x * column + number) / whole + np.exp(column)])
    rng = np.random.default_rng(length)
    arguments = rng.random(2 * length)[::2], rng.random((3, 1)), rng.random((length, 3)).T, 0.3
    plain, compiled, used = both_ways(lambda: formula(*arguments))
    assert used == (length >= 16)
    assert_array_equal(compiled, plain, strict=True)


@pytest.mark.parametrize("length", [16, 101, 257, 1003])
@pytest.mark.parametrize("order", "CF")
def test_sums_along_rows(both_ways, length, order):
    @fused
    def formula(x, weight, column):
        root = np.sqrt(x + column)
        return [np.vecdot(np.log(root), weight), np.vecdot(root, x), root, np.vecdot(x, weight)]

    rng = np.random.default_rng(length)
    arguments = np.array(rng.random((3, length)), order=order), rng.random((1, length)), rng.random((3, 1))
    plain, compiled, used = both_ways(lambda: formula(*arguments))
    assert used == (order == "C")
    for found, expected in zip(compiled, plain, strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("position", [2.5, np.array([2.5]), np.array([[2.5], [0.5]])])
def test_a_look_up_that_is_the_same_along_a_row(both_ways, position):
    formula = fused(lambda x, place: [x * look_up([np.array([3.0, 5, 7, 9])], np.abs(place))[0]])
    x = np.arange(40.0)
    _, (found,), used = both_ways(lambda: formula(x, position))
    assert used == 1
    assert_array_equal(found, x * (3 + 2 * np.floor(position)), strict=True)


def test_transposed_arguments_give_one_layout(both_ways):
    formula = fused(lambda x: [2 * x])
    (plain,), (compiled,), used = both_ways(lambda: formula(np.ones((40, 3)).T))
    assert (compiled.strides, used) == (plain.strides, 1)


def test_a_formula_inside_another_is_compiled_with_it(both_ways):
    inner = fused(lambda x: [np.exp(x)])
    outer = fused(lambda x: [inner(x)[0] + x])
    plain, compiled, used = both_ways(lambda: outer(np.linspace(0, 1, 40)))
    assert used == 1
    assert_array_equal(compiled, plain, strict=True)


def test_a_formula_that_goes_on_from_a_sum_stays_with_numpy(both_ways):
    formula = fused(lambda x: [np.vecdot(x, x) + 1])
    _, (found,), used = both_ways(lambda: formula(np.ones((2, 40))))
    assert (found.tolist(), used) == ([41, 41], 0)


def test_machine_code_with_other_digits_is_dropped(both_ways, monkeypatch):
    monkeypatch.setitem(assembly._CODE, np.add, assembly._CODE[np.subtract])
    formula = fused(lambda x: [x + 2.0])
    _, later, used = both_ways(lambda: formula(np.ones(40)))
    assert used == 0 and np.all(later[0] == 3)


def test_a_formula_that_looks_at_its_values_stays_with_numpy(both_ways):
    formula = fused(lambda x, number: [x if number > 0.5 else -x])
    assert both_ways(lambda: formula(np.ones(40), 0.7))[2] == 0
    assert formula(np.ones(40), 0.2)[0][0] == -1


@pytest.mark.parametrize(
    "options",
    [{}, {"prior": "point_normal", "outputs": ["mean", "lower", "s_value"]}, {"prior": "exponential"}],
    ids=str,
)
def test_results_keep_every_digit(both_ways, options):
    z, s = simulate(5000, 0, spread=2)
    z[:4] = 0, 1e9, -40, 1e-300
    plain, compiled, used = both_ways(lambda: ebshrink.estimate(z, s, **options))
    assert used >= 2
    assert compiled.summary() == plain.summary()
    assert_array_equal(list(compiled.posterior.values()), list(plain.posterior.values()))


@pytest.mark.parametrize("equal_errors", [False, True])
def test_groups_keep_every_digit(both_ways, equal_errors):
    z, s = simulate(1200, 0)
    z, s = (z / s, 1.0) if equal_errors else (z, s)
    group, outputs = np.arange(len(z)) % 20, ["mean", "z_star", "lower", "s_value"]
    plain, compiled, used = both_ways(lambda: ebshrink.estimate_grouped(z, s, group, outputs=outputs))
    assert used >= 8
    assert compiled.summary() == plain.summary()
    assert_array_equal(list(compiled.posterior.values()), list(plain.posterior.values()))
