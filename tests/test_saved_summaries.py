"""Summaries as the first release writes them must open, whole, in every later one."""

import pytest

import ebshrink
from tests.real_tables import reference


@pytest.mark.parametrize("saved", reference("saved_priors"), ids=lambda saved: saved["family"])
def test_a_saved_prior_opens_unchanged_and_needs_no_fit(saved):
    result = ebshrink.estimate([0.3, -4.0], 1, prior=saved)
    assert result.fit.fitted == []
    assert saved.items() <= result.prior.to_dict().items()
