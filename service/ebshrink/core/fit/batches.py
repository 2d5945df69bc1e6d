"""Many small datasets as a few tables, so that one search serves them all."""

from collections.abc import Iterator, Sequence

import numpy as np

from ebshrink.core.bayes.base import concatenate
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Points

_BATCH_VALUES = 400_000
# No dataset is padded to more than this times its size.
_MOST_PADDING = 1.5


def padded_batches(datasets: Sequence[Dataset]) -> Iterator[tuple[list[Dataset], Points]]:
    """Small datasets of similar size, with their rows as points of shape (datasets, rows)."""
    waiting = sorted(datasets, key=lambda data: data.count)
    while waiting:
        width = waiting[-1].count
        batch = [data for data in waiting[-(_BATCH_VALUES // width) :] if _MOST_PADDING * data.count > width]
        del waiting[-len(batch) :]
        counts = np.array([data.count for data in batch])[:, None]
        # Padding repeats a dataset's last row, with no weight.
        cells = counts.cumsum(axis=0) - counts + np.minimum(np.arange(width), counts - 1)
        rows = concatenate([data.sample.rows for data in batch])[cells]
        yield batch, Points(rows, (np.arange(width) < counts).astype(float))
