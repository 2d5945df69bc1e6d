"""The families of priors: one file each, and `registry` to list them."""
