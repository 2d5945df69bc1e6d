"""From a prior and rows to output columns."""
