eb_ebnm <- function(x, s = 1, prior_family = "point_normal", mode = 0, scale = "estimate", g_init = NULL,
                    fix_g = FALSE,
                    output = c("data", "posterior_mean", "posterior_sd", "fitted_g", "log_likelihood"),
                    optmethod = NULL, control = NULL) {
  if (!is.numeric(x) || !is.numeric(s) || !length(s) %in% c(1, length(x))) {
    refuse("x and s must be numbers, with one s for all or one for each x")
  }
  unknown <- setdiff(output, c("data", names(ebnm_columns), "fitted_g", "log_likelihood", "posterior_sampler"))
  if (length(unknown)) refuse("output: ebnm has no ", unknown[1])
  if (fix_g && is.null(g_init)) refuse("fix_g: needs g_init")
  if (!is.null(g_init)) {
    g_init <- unclass(eb_prior(g_init))
    if (missing(mode) && !is.null(g_init[["mode"]])) mode <- g_init[["mode"]]
    if (missing(prior_family) && !fix_g) {
      if (identical(g_init$family, "mixture")) refuse("prior_family: name the family to fit, as this g_init does not")
      prior_family <- c(setdiff(g_init$family, "point_mass"), prior_family)[1]
    }
  }

  wanted <- ebnm_columns[names(ebnm_columns) %in% output]
  needed <- union(setdiff(wanted, "second_moment"), if ("second_moment" %in% wanted) c("mean", "sd"))
  rows <- list(x = as_array(x), s = as_array(rep_len(s, length(x))))
  options <- list(prior_family = prior_family, mode = mode, scale = scale, g_init = g_init, fix_g = fix_g)
  answer <- checked(python("ebnm")$solve(rows$x, rows$s, as.list(needed), to_json(options)))
  if (!answer$converged) warning("The search stopped before it could confirm the maximum.", call. = FALSE)

  posterior <- answer$posterior
  if ("second_moment" %in% wanted) posterior$second_moment <- posterior$mean^2 + posterior$sd^2
  log_likelihood <- if (is.null(answer$log_likelihood)) NA_real_ else answer$log_likelihood
  result <- list(
    data = if ("data" %in% output) as_frame(rows, names(x)),
    posterior = if (length(wanted)) as_frame(posterior[wanted], names(x)),
    fitted_g = if ("fitted_g" %in% output) eb_prior(answer$prior),
    log_likelihood = if ("log_likelihood" %in% output) structure(log_likelihood, nobs = answer$nobs, df = answer$df, class = "logLik"),
    posterior_sampler = if ("posterior_sampler" %in% output) sampler(rows, answer$prior, names(x))
  )
  structure(named(result), class = c("eb_ebnm", "ebnm", "list"))
}

ebnm_columns <- c(posterior_mean = "mean", posterior_sd = "sd", posterior_second_moment = "second_moment", lfsr = "lfsr")

# It holds only R's own values, so it can be saved. set.seed() governs its draws.
sampler <- function(rows, prior, labels) {
  force(list(rows, prior, labels))
  function(nsamp) {
    seed <- sample.int(.Machine$integer.max, 1)
    draws <- checked(python("ebnm")$sample(rows$x, rows$s, prior, as.integer(nsamp), seed))$draws
    structure(draws, dimnames = list(NULL, labels))
  }
}

# ashr's and ebnm's priors are mixtures, with a value of each field for each component.
from_ebnm <- function(g) {
  if (inherits(g, "normalmix") && identical(g$sd, Inf)) {
    return(list(family = "flat"))
  }
  component <- switch(class(g)[1],
    normalmix = function(at) list(family = "normal", mode = g$mean[at], sigma = g$sd[at]),
    laplacemix = function(at) list(family = "laplace", mode = g$mean[at], lambda = 1 / g$scale[at]),
    gammamix = function(at) list(family = "exponential", mode = g$shift[at], lambda = 1 / g$scale[at]),
    unimix = function(at) list(family = "uniform", mode = g$a[at], lower = 0, upper = g$b[at] - g$a[at]),
    refuse("prior: ebnm's ", class(g)[1], " cannot be read. Fit it again with eb_ebnm()")
  )
  if (inherits(g, "gammamix") && any(g$shape != 1)) refuse("prior: a gamma must have the shape 1")
  components <- lapply(which(g$pi > 0), function(at) {
    own <- component(at)
    is_point <- own[[length(own)]] %in% c(0, Inf)
    c(if (is_point) list(family = "point_mass", mode = own$mode) else own, weight = g$pi[at])
  })
  list(family = "mixture", components = components)
}

fitted.eb_ebnm <- function(object, ...) object$posterior

coef.eb_ebnm <- function(object, ...) stats::setNames(object$posterior[["mean"]], own_labels(object$posterior))

logLik.eb_ebnm <- function(object, ...) object$log_likelihood

predict.eb_ebnm <- function(object, newdata, s = 1, ...) {
  if (is.list(newdata) && !is.null(newdata[["s"]])) s <- newdata[["s"]]
  x <- if (is.list(newdata)) newdata[["x"]] else newdata
  eb_ebnm(x, s, g_init = object, fix_g = TRUE, output = c("posterior_mean", "posterior_sd", "lfsr"))$posterior
}

summary.eb_ebnm <- function(object, ...) {
  fit <- c(
    if (!is.null(object$fitted_g)) paste0("Prior: ", prior_in_brief(object$fitted_g), "."),
    sprintf("Log-likelihood: %.3f.", as.double(object$log_likelihood))
  )
  structure(list(fit = fit), class = "eb_summary")
}

print.eb_ebnm <- function(x, ...) {
  print(summary(x))
  invisible(x)
}

plot.eb_ebnm <- function(x, ...) {
  if (is.null(x$data) || is.null(x$posterior[["mean"]])) refuse("plot() needs the outputs data and posterior_mean")
  plot_shrinkage(x$data$x, x$posterior$mean, "Observation", ...)
}
