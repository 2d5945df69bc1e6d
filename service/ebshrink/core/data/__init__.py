"""The caller's rows, checked, and the summaries of them that a fit sees."""
