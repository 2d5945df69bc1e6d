\name{eb_prior}
\alias{eb_prior}
\alias{eb_json}
\title{A prior, as a list or as JSON}
\description{
A prior is a list with the fields of the JSON that the command and the HTTP service take. A vector of one element is
wrapped in \code{I()}, so that it stays a JSON array.
}
\usage{
eb_prior(x)
eb_json(x)
}
\arguments{
\item{x}{A result, a family's name, a list of a family and its parameters, or the text of a prior or a summary in JSON.}
}
\value{
A list of class \code{eb_prior}, or its JSON as a string.
}
\examples{
eb_json(list(family = "point_normal", pi = 0.9, sigma = 2))
eb_prior('{"family": "laplace", "lambda": 0.5}')
}
