\name{eb_estimate}
\alias{eb_estimate}
\alias{eb_counts}
\alias{eb_arms}
\alias{eb_joint}
\alias{predict.eb_fit}
\title{Shrink estimates, counts, arms or many conditions}
\description{
Each fits a prior to all the rows, and returns every row's posterior under it.
}
\usage{
eb_estimate(z, s, ..., group = NULL)
eb_counts(events, trials = NULL, exposure = NULL, ...)
eb_arms(experiment = NULL, arm, z = NULL, s = NULL, ...)
eb_joint(z, s, ..., conditions = colnames(z))

\method{predict}{eb_fit}(object, newdata, ...)
}
\arguments{
\item{z}{The estimates, or each arm's own mean. For \code{eb_joint}, a matrix or data frame with a column for each condition. \code{NA} is missing.}
\item{s}{Their standard errors. One number may stand for all: 1 for z-scores.}
\item{group}{A label for each row. Each group gets its own prior.}
\item{events, trials, exposure}{Counts, with what they are out of (binomial) or their time at risk (Poisson).}
\item{experiment, arm}{A label for each row. Name the control with \code{control}, unless it is called \code{"control"}. Arms may have \code{events} and \code{trials} in place of \code{z} and \code{s}.}
\item{conditions}{A name for each column.}
\item{\dots}{Any keyword of the Python function of that name, such as \code{prior}, \code{mode}, \code{df}, \code{covariates}, \code{outputs}, \code{level}, \code{threshold}, \code{top} or \code{population}. \code{prior} is anything that \code{\link{eb_prior}} takes, or an earlier result with groups.}
\item{object}{A result of these functions.}
\item{newdata}{A data frame or list of new rows, whose names are those of the arguments and of any covariates.}
}
\value{
A list of class \code{eb_fit}, which \code{saveRDS} can save.
\item{posterior}{A data frame with a row for each of the input's, and its names. For \code{eb_joint}, a list of matrices.}
\item{prior, fit}{The \code{\link{eb_prior}}, and its log-likelihood and row counts. With \code{group} they are in \code{groups}, by label.}
\item{warnings}{Each one's \code{code} and \code{message}.}
\item{sharing, contrasts}{For \code{eb_joint}: the share of effects that each pair has in common, and the outputs of any contrasts.}

\code{summary} gives the answer in words, \code{plot} draws the shrinkage or the sharing, and \code{coef} gives the
posterior means. \code{predict} gives the \code{posterior} of new rows under the fitted prior.
}
\examples{
set.seed(1)
z <- rnorm(1000, c(rnorm(200, 0, 3), rep(0, 800)))
fit <- eb_estimate(z, 1, outputs = c("mean", "lower", "upper", "s_value"))
summary(fit)
plot(fit)
predict(fit, data.frame(z = c(1, 4), s = 1))

eb_counts(rbinom(100, 50, rbeta(100, 2, 8)), trials = 50)

eb_arms(
  arm = c("control", "B"), events = c(500, 580), trials = 10000,
  relative = TRUE, prior = list(family = "normal", sigma = 0.1)
)

shared <- rnorm(300, 0, 3)
eb_joint(cbind(liver = rnorm(300, shared), lung = rnorm(300, shared)), 1)$sharing
}
