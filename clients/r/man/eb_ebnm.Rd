\name{eb_ebnm}
\alias{eb_ebnm}
\title{The normal means problem, with ebnm's arguments and result}
\description{
Fits the plain maximum of the likelihood, with no guard and nothing freed, so that flashier can take it as an \code{ebnm_fn}.
For an analysis of its own, \code{\link{eb_estimate}} is safer.
}
\usage{
eb_ebnm(x, s = 1, prior_family = "point_normal", mode = 0, scale = "estimate",
  g_init = NULL, fix_g = FALSE,
  output = c("data", "posterior_mean", "posterior_sd", "fitted_g", "log_likelihood"),
  optmethod = NULL, control = NULL)
}
\arguments{
\item{x, s}{The observations and their standard errors. Where \code{s} is 0 the effect is \code{x}, and where it is infinite the posterior is the prior. Neither kind of row adds to the likelihood.}
\item{prior_family}{Any of ebnm's but \code{"ash"}, or any other of ebshrink's. By default, that of \code{g_init}; with a prior of ebnm's or ashr's, name it.}
\item{mode, scale}{A number, or \code{"estimate"}. The default mode is that of an earlier \code{fitted_g} in \code{g_init}. For \code{"normal_scale_mixture"}, \code{scale} may be a grid.}
\item{g_init, fix_g}{An earlier \code{fitted_g}, or a prior of ebnm's or ashr's, and whether to hold it. The search needs no start.}
\item{output}{Any of the defaults, \code{"posterior_second_moment"}, \code{"lfsr"} and \code{"posterior_sampler"}.}
\item{optmethod, control}{Taken, and not used.}
}
\value{
A list with ebnm's \code{data}, \code{posterior}, \code{fitted_g}, \code{log_likelihood} and \code{posterior_sampler}, as they
were asked for. \code{fitted_g} is an \code{\link{eb_prior}}. It has \code{coef}, \code{fitted}, \code{logLik}, \code{predict},
\code{summary} and \code{plot} methods.
}
\examples{
set.seed(1)
fit <- eb_ebnm(rnorm(500, c(rnorm(100, 0, 3), rep(0, 400))), prior_family = "point_laplace")
fit
head(coef(fit))

\dontrun{
flashier::flash(data, ebnm_fn = eb_ebnm)
flashier::flash(data, ebnm_fn = function(...) eb_ebnm(..., prior_family = "point_laplace"))
}
}
