# What a user of R waits for, beside ebnm and flashier where they are installed: Rscript benchmarks/from_r.R
library(ebshrink)

seconds <- function(call, repeats) {
  stats::median(replicate(repeats, system.time(suppressWarnings(call()), gcFirst = FALSE)[["elapsed"]]))
}
has <- function(peer) {
  requireNamespace(peer, quietly = TRUE) || isTRUE(writeLines(paste(peer, "is not installed.")))
}

set.seed(1)
cat(sprintf("The first call, with Python's start: %.2f s\n", seconds(function() eb_estimate(rnorm(1000), 1), 1)))
has_ebnm <- has("ebnm")
for (rows in 10^(3:6)) {
  s <- exp(runif(rows, -0.5, 0.5))
  z <- rnorm(rows, rexp(rows, 0.5) * sample(c(-1, 0, 1), rows, TRUE, c(0.1, 0.8, 0.1)), s)
  ours <- c(
    eb_ebnm = seconds(function() eb_ebnm(z, s, "point_laplace"), 9),
    eb_estimate = seconds(function() eb_estimate(z, s, prior = "point_laplace", outputs = c("mean", "sd")), 9),
    `with six columns` = seconds(function() eb_estimate(z, s, prior = "point_laplace"), 9)
  )
  theirs <- if (has_ebnm) seconds(function() ebnm::ebnm_point_laplace(z, s), if (rows < 1e6) 3 else 1) else NA
  each <- sprintf("%s %.0f ms (%.0f times as fast)", names(ours), 1000 * ours, theirs / ours)
  cat(sprintf("%.0f rows: ebnm %.0f ms; %s\n", rows, 1000 * theirs, paste(each, collapse = "; ")))
}

if (has("flashier")) {
  for (family in c("point_normal", "point_laplace", "normal_scale_mixture")) {
    solvers <- list(
      ebnm = flashier::flash_ebnm(prior_family = family),
      eb_ebnm = function(...) eb_ebnm(..., prior_family = family)
    )
    for (name in names(solvers)) {
      taken <- system.time(
        fit <- flashier::flash(flashier::gtex, ebnm_fn = solvers[[name]], greedy_Kmax = 10, backfit = TRUE, verbose = 0)
      )[["elapsed"]]
      cat(sprintf("flashier on GTEx, %s, %s: ELBO %.2f, %d factors, %.1f s\n", family, name, fit$elbo, fit$n_factors, taken))
    }
  }
}
