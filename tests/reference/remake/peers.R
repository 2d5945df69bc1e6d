# Reads one case as JSON, and writes what an installed package answers. The argument names the job.
case <- jsonlite::fromJSON(file("stdin"))
set.seed(1)

jobs <- list(
  ashr = function() {
    fit <- ashr::ash(case$z, case$s, mixcompdist = "normal", mixsd = case$widths)
    first <- head(fit$result, 40)
    list(
      weights = fit$fitted_g$pi, log_likelihood = fit$loglik, mean = first$PosteriorMean,
      sd = first$PosteriorSD, null_probability = first$lfdr, lfsr = first$lfsr, s_value = first$svalue
    )
  },

  # Each fit is named by a family, with ", mode estimated" or without.
  ebnm = function() {
    s <- if (all(case$s == case$s[1])) case$s[1] else case$s
    sapply(case$fits, simplify = FALSE, function(name) {
      given <- list(case$z, s, prior_family = sub(",.*", "", name), output = "log_likelihood")
      if (grepl(",", name)) given$mode <- "estimate"
      as.numeric(suppressWarnings(do.call(ebnm::ebnm, given))$log_likelihood)
    })
  },

  meta_regression = function() {
    fit <- metafor::rma(
      case$z, sei = case$s, mods = do.call(cbind, case$covariates), method = "ML",
      control = list(threshold = 1e-12)
    )
    list(
      coef = unname(coef(fit)), tau2 = fit$tau2, log_likelihood = as.numeric(logLik(fit)),
      blup = metafor::blup(fit)$pred
    )
  },

  # With a moderator, the mean is that of the rows' fitted values.
  population = function() {
    given <- list(case$z, sei = case$s, method = "ML")
    given$mods <- case[["x"]]
    fit <- do.call(metafor::rma, given)
    if (!case$is_biased) return(list(mean = mean(fitted(fit)), sd = sqrt(fit$tau2), i2 = fit$I2 / 100))
    fit <- metafor::selmodel(fit, type = "stepfun", steps = 0.05, alternative = "two.sided")
    list(mean = fit$beta[1], sd = sqrt(fit$tau2))
  },

  mashr = function() {
    data <- mashr::mash_set_data(case$z, case$s, V = case$correlation)
    patterns <- lapply(seq_len(nrow(case$patterns)), function(k) 1.0 * case$patterns[k, , ])
    names(patterns) <- seq_along(patterns)
    under <- function(prior) {
      mashr::mash(data, patterns, grid = case$grid, prior = prior, verbose = FALSE, output_lfdr = TRUE)
    }
    fit <- under("nullbiased")
    scaled <- lapply(case$grid, function(size) lapply(patterns, function(pattern) size^2 * pattern))
    covariances <- c(list(0 * patterns[[1]]), unlist(scaled, recursive = FALSE))
    weights <- unname(fit$fitted_g$pi)
    component <- function(k) list(weight = weights[k], covariance = covariances[[k]])
    list(
      components = lapply(which(weights > 0), component),
      log_likelihood = fit$loglik, plain_log_likelihood = under("uniform")$loglik,
      mean = fit$result$PosteriorMean, sd = fit$result$PosteriorSD, lfsr = fit$result$lfsr,
      null_probability = fit$result$lfdr
    )
  }
)

# The packages' own printing must not join the answer.
invisible(capture.output(answer <- suppressMessages(jobs[[commandArgs(trailingOnly = TRUE)]]())))
cat(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = I(17)))
