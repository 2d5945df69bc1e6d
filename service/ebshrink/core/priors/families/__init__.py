"""One file a family, and `registry` to list them. A family declares, and holds no search."""
