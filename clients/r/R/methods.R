# How a fit shows itself, and scores new rows.

fit_in_words <- function(x) {
  if (!is.null(x[["groups"]])) {
    shown <- utils::head(x$groups, 10)
    lines <- vapply(shown, function(each) paste0(each$group, ". ", fit_in_words(each)), "")
    return(c(lines, if (length(x$groups) > 10) paste("And", length(x$groups) - 10, "more groups.")))
  }
  if (is.null(x[["prior"]])) {
    return("No usable row.")
  }
  action <- if (length(x$fit$fitted)) "fitted to" else "held fixed for"
  sprintf("Prior: %s, %s %d of %d rows.", prior_in_brief(x$prior), action, x$fit$n_used, x$fit$n)
}

print.eb_fit <- function(x, n = 6, digits = 4, ...) {
  writeLines(fit_in_words(x))
  shown <- if (inherits(x, "eb_joint")) x$posterior[["mean"]] else x$posterior
  if (length(shown)) {
    print(utils::head(shown, n), digits = digits, ...)
    if (nrow(shown) > n) writeLines(paste("And", nrow(shown) - n, "more rows, in $posterior."))
  }
  invisible(x)
}

summary.eb_fit <- function(object, ...) {
  arguments <- object$request$arguments
  request <- as_request(object$request$name, with_saved(arguments))
  labels <- if (!is.null(row_labels(arguments))) as_column(row_labels(arguments))
  answer <- checked(python("calls")$answers(object$request$name, request$columns, request$options, labels))
  as_summary(object, answer$answers)
}

as_summary <- function(fields, answers) {
  warnings <- vapply(fields[["warnings"]], `[[`, "", "message")
  structure(list(answers = as.character(answers), fit = fit_in_words(fields), warnings = warnings), class = "eb_summary")
}

print.eb_summary <- function(x, ...) {
  writeLines(strwrap(c(x$answers, x$fit, sprintf("Warning: %s", x$warnings)), exdent = 2))
  invisible(x)
}

coef.eb_fit <- function(object, ...) {
  means <- object$posterior[["mean"]]
  if (is.null(means)) refuse("this fit was made without the output mean")
  if (is.matrix(means)) means else stats::setNames(means, row_labels(object$request$arguments))
}

as.data.frame.eb_fit <- function(x, ...) as.data.frame(x$posterior, ...)

# The options that say what to work out. Those of the fit are in its prior.
scoring_options <- c(
  "outputs", "level", "threshold", "top", "quantiles", "lower_is_better", "relative", "control", "contrasts", "moderated"
)

predict.eb_fit <- function(object, newdata, ...) {
  if (missing(newdata)) {
    if (...length()) refuse("newdata: give the rows to score, as in data.frame(z = 4, s = 1)")
    return(object$posterior)
  }
  earlier <- object$request$arguments
  rows <- c("z", "s", "df", "sample_size", "best_of", "events", "trials", "exposure", "experiment", "arm")
  if (!is.null(earlier[["group"]])) rows <- c(rows, "group")
  arguments <- as.list(newdata)[intersect(names(newdata), c(rows, "covariates"))]
  if (is.data.frame(newdata)) {
    covariates <- intersect(colnames(as.data.frame(earlier[["covariates"]])), names(newdata))
    if (length(covariates)) arguments$covariates <- newdata[covariates]
    for (first in intersect(c("z", "events"), names(arguments))) names(arguments[[first]]) <- own_labels(newdata)
  }
  kept <- earlier[intersect(names(earlier), scoring_options)]
  arguments <- c(utils::modifyList(c(arguments, kept), list(...)), list(prior = object))
  if (inherits(object, "eb_joint")) arguments$conditions <- colnames(arguments[["z"]])
  fit(object$request$name, arguments)$posterior
}

plot.eb_fit <- function(x, ...) {
  given <- x$request$arguments
  if (x$request$name == "estimate_arms") {
    lifts <- suppressWarnings(fit("estimate_arms", replace(given, "outputs", list(c("raw_lift", "mean")))))$posterior
    return(plot_shrinkage(lifts$raw_lift, lifts$mean, "Measured lift", ...))
  }
  if (is.null(given[["events"]])) {
    return(plot_shrinkage(given[["z"]], coef(x), "Estimate", ...))
  }
  plot_shrinkage(given[["events"]] / c(given[["trials"]], given[["exposure"]]), coef(x), "Measured rate", ...)
}

plot_shrinkage <- function(raw, shrunken, label, ...) {
  defaults <- list(xlab = label, ylab = "Posterior mean", pch = 16, cex = 0.6, col = "#1764ab80")
  do.call(graphics::plot, c(list(x = quote(raw), y = quote(shrunken)), utils::modifyList(defaults, list(...))))
  graphics::abline(0, 1, lty = 3)
}

plot.eb_joint <- function(x, ...) {
  places <- seq_len(nrow(x$sharing))
  margin <- 2 + 0.45 * max(nchar(rownames(x$sharing)))
  earlier <- graphics::par(mar = c(margin, margin, 3, 1), las = 2)
  on.exit(graphics::par(earlier))
  colours <- grDevices::hcl.colors(20, "Blues", rev = TRUE)
  graphics::image(c(0, places) + 0.5, c(0, places) + 0.5, x$sharing, zlim = 0:1, col = colours, axes = FALSE, xlab = "", ylab = "", ...)
  graphics::title("The share of effects in common, from 0 (white) to 1")
  for (side in 1:2) graphics::axis(side, places, rownames(x$sharing), tick = FALSE, cex.axis = 0.8)
}

plot.eb_plan <- function(x, ...) {
  by_size <- !is.null(x[["sample_size"]])
  x <- x[order(x$s), ]
  rules <- c(best = "Ship where the posterior mean passes", significance = "Ship what is significant")
  across <- (if (by_size) x$sample_size else x$s)[x$rule == "best"]
  gains <- vapply(names(rules), function(rule) x$expected_gain[x$rule == rule], across)
  colours <- c("#1764ab", "#8793a1")
  graphics::matplot(across, matrix(gains, ncol = 2),
    type = "b", log = "x", lty = 1, pch = 16, col = colours,
    xlab = if (by_size) "Size of each arm" else "Standard error", ylab = "Expected gain of an experiment", ...
  )
  graphics::legend(if (by_size) "bottomright" else "bottomleft", rules, col = colours, lty = 1, bty = "n")
}
