"""Answers about the rows together: their ranks, and weighted totals of their effects."""
