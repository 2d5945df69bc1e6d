\name{eb_plan}
\alias{eb_plan}
\title{What an experiment is worth before it is run}
\description{
For each design, compares shipping where the posterior mean passes a threshold with shipping what is significant.
}
\usage{
eb_plan(prior, s = NULL, ...)
}
\arguments{
\item{prior}{That of the lifts: anything that \code{\link{eb_prior}} takes, with every parameter given.}
\item{s}{The standard error of the lift, in each design.}
\item{\dots}{In place of \code{s}: \code{sd}, of one observation, with the \code{sample_size} of each of two arms. Also \code{threshold}, \code{level} and \code{lower_is_better}.}
}
\value{
A data frame with a row for each design and \code{rule}: \code{cutoff}, \code{share_shipped}, \code{expected_gain},
\code{share_wrong}, \code{share_null} and \code{exaggeration}. \code{plot} draws the gain against the size.
}
\examples{
plan <- eb_plan(list(family = "normal", sigma = 0.05), sd = 4, sample_size = 10^(3:6))
plan
plot(plan)
}
