"""What callers send and get: options, columns, written priors, results, errors and warnings."""
