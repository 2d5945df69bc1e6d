\name{ebshrink-package}
\alias{ebshrink}
\alias{ebshrink-package}
\title{Empirical-Bayes shrinkage of many noisy estimates}
\description{
Start with \code{\link{eb_shrink}} for a table of results, or \code{\link{eb_estimate}} for vectors.
\code{\link{eb_ebnm}} stands in for ebnm.
}
\section{Python}{
The statistics are those of the Python package, of which this one carries a copy. Python starts at the first call.
Unless you have chosen one, \pkg{reticulate} then downloads Python and the libraries that are needed, once.

To use your own, which must be 3.11 or later, run \code{pip install .} with it in a checkout of ebshrink. Then set the
environment variable \env{RETICULATE_PYTHON} to its path before the first call.
}
\section{Errors and warnings}{
Bad input raises an error of class \code{ebshrink_error}, with the \code{field} and the \code{row} at fault. Each warning
of a fit has the class \code{ebshrink_warning}, and one for its code, such as \code{ebshrink_few_rows}.
}
\keyword{package}
