"""Holding a table's estimates and errors against its own statistics, p-values and intervals."""
