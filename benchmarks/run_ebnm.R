# Times ebnm for `benchmarks.peers`.
suppressMessages(library(ebnm))
arguments <- commandArgs(trailingOnly = TRUE)
groups <- as.integer(arguments[3])
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = 2 * groups)
columns <- c("posterior_mean", "posterior_sd", "lfsr", "fitted_g", "log_likelihood")

fit <- function(z, s) {
  if (all(s == s[1])) s <- s[1]
  suppressWarnings(suppressMessages(ebnm(z, s, prior_family = arguments[2], output = columns)))$log_likelihood
}

invisible(fit(head(values[, 1], 100), head(values[, groups + 1], 100)))
seconds <- c()
while (length(seconds) == 0 || sum(seconds) < as.numeric(arguments[4])) {
  start <- Sys.time()
  log_likelihood <- sum(vapply(seq_len(groups), function(g) fit(values[, g], values[, groups + g]), 0))
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("\n%.9g %.12g\n", median(seconds), log_likelihood))
