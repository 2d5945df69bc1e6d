test_that("NA, names and one-element vectors survive", {
  expect_warning(fit <- eb_estimate(c(a = 5, b = NA, c = -10L), 1, prior = normal), class = "ebshrink_missing_rows")
  expect_equal(coef(fit), c(a = 4, b = NA, c = -8))
  expect_false(is.nan(fit$posterior$mean[2]))
  one <- eb_estimate(c(only = 5), 1, prior = normal, outputs = "mean", quantiles = 0.5)$posterior
  expect_equal(one, data.frame(mean = 4, quantile_0.5 = 4, row.names = "only"))
})

test_that("groups may be factors or numbers, and keep their own priors", {
  rows <- sparse()
  label <- factor(rep(c("lé", "b"), 250), c("unused", "b", "lé"))
  fit <- quietly(eb_estimate(rows$z, rows$s, group = label))
  expect_named(fit$groups, c("lé", "b"))
  alone <- quietly(eb_estimate(rows$z[label == "b"], rows$s[label == "b"]))
  expect_equal(fit$posterior$mean[label == "b"], alone$posterior$mean, tolerance = 1e-6)
  expect_equal(predict(fit, data.frame(z = rows$z[2], s = rows$s[2], group = "b"))$mean, coef(fit)[2])
  expect_named(quietly(eb_estimate(rows$z, rows$s, group = rep(c(1e5, 2), 250)))$groups, c("100000", "2"))
})

test_that("a prior survives saveRDS and JSON, with its uncertainty", {
  rows <- sparse()
  depth <- data.frame(depth = seq_len(500) %% 2 == 0, site = factor(rep(1:5, 100)))
  outputs <- c("mean", "lower", "s_value")
  fit <- quietly(eb_estimate(rows$z * (1 + 2 * depth$depth), rows$s, covariates = depth, outputs = outputs))
  expect_true("depth" %in% unlist(fit$prior$depends_on))
  saveRDS(fit, file <- tempfile())
  saved <- readRDS(file)
  new <- cbind(z = rows$z * (1 + 2 * depth$depth), s = rows$s, depth)
  expect_equal(expect_no_warning(predict(saved, new)), fit$posterior)
  expect_identical(eb_prior(eb_json(saved)), fit$prior)
  expect_match(eb_json(saved), '"(pi|scale)":\\["depth"\\]')
})

test_that("errors are R's, and count rows from 1", {
  error <- expect_error(eb_estimate(1:3, c(1, -1, 1)), "s\\[2\\]: a standard error", class = "ebshrink_error")
  expect_equal(error$row, 2)
  expect_error(eb_estimate(1:3, 1, levle = 0.9), "level", class = "ebshrink_error")
  expect_error(eb_estimate(factor(c(4, 5)), 1), "z", class = "ebshrink_error")
  expect_error(eb_estimate(c(a = 1, b = 2), c(b = 1, a = 2)), "another order")
  expect_error(eb_estimate(cbind(1:2, 1:2), 1), "eb_joint")
  expect_warning(eb_estimate(sparse()$z + 50, 1, prior = "normal"), "pass `mode = 0`", class = "ebshrink_mode_estimated")
})

test_that("counts follow the conjugate posterior", {
  fit <- eb_counts(c(x = 3, y = 0), trials = c(10, 20), prior = list(family = "beta", alpha = 2, beta = 8))
  expect_equal(coef(fit), c(x = 5 / 20, y = 2 / 30))
  expect_gt(draws(fit)[2], 0.3)
})

test_that("arms are raced against their control", {
  fit <- eb_arms(arm = factor(c("old", "new")), z = c(0, 5), s = sqrt(0.5), control = "old", prior = normal)
  expect_equal(fit$posterior$probability_best[2], pnorm(4 / sqrt(0.8)), tolerance = 1e-3)
  expect_match(summary(fit)$answers, "^Ship new")
  expect_gt(draws(fit)[2], 5)
})

test_that("a plan has the closed form of a normal prior", {
  plan <- eb_plan(normal, s = 1)
  expect_equal(plan$expected_gain[plan$rule == "best"], 4 / sqrt(5) * dnorm(0), tolerance = 1e-3)
  expect_length(draws(eb_plan(normal, sd = 10, sample_size = c(10, 100))), 4)
})

test_that("a matrix keeps its names, and its prior scores one new row", {
  z <- rbind(g1 = c(liver = 5, lung = -2), g2 = c(0, NA))
  covariance <- rbind(c(3, 1), c(1, 3))
  prior <- list(components = list(list(weight = 1, covariance = covariance)))
  fit <- quietly(eb_joint(z, 1, prior = prior, correlation = "none", contrasts = "liver-lung"))
  expected <- drop(covariance %*% solve(covariance + diag(2), z[1, ]))
  expect_equal(coef(fit)["g1", ], c(liver = expected[1], lung = expected[2]))
  expect_equal(fit$contrasts$mean["g1", "liver-lung"], expected[1] - expected[2])
  expect_equal(predict(fit, list(z = z[1, , drop = FALSE], s = 1))$mean, coef(fit)[1, , drop = FALSE])
  expect_equal(coef(quietly(eb_joint(as.data.frame(z), 1, prior = fit))), coef(fit))
  expect_output(print(fit), "liver")
  expect_equal(draws(fit), c(0.5, 2.5, 0.5, 2.5))
})

test_that("tapply()'s arrays are vectors, and long numbers stay different labels", {
  by <- c("a", "a", "b", "b")
  fit <- eb_estimate(tapply(c(4, 6, 9, 11), by, mean), tapply(rep(1, 4), by, mean), prior = normal)
  expect_equal(coef(fit), c(a = 4, b = 8))
  fit <- quietly(eb_estimate(1:2, 1, group = 1234567890123456 + 0:1, prior = normal))
  expect_named(fit$groups, c("1234567890123456", "1234567890123457"))
})

test_that("a correlation whose names are in another order is refused", {
  correlation <- matrix(c(1, 0.5, 0, 0.5, 1, 0, 0, 0, 1), 3, dimnames = rep(list(c("c", "b", "a")), 2))
  expect_error(eb_joint(cbind(a = 1:3, b = 1:3, c = 1:3), 1, correlation = correlation), "correlation: .* another order")
})

test_that("a mistaken argument is named, and never dropped", {
  expect_error(eb_estimate(1:3, NULL), "^s: is missing", class = "ebshrink_error")
  expect_error(eb_estimate(1:3, 1, threshold = NA), "^threshold: cannot be NA")
  expect_error(eb_estimate(1:3, 1, prior = list(family = "student_t", nu = Inf)), "^prior: .* infinite")
  expect_error(eb_shrink(data.frame(beta = 1:3, se = 1), log = "FALSE"), "^log: must be TRUE or FALSE")
  fit <- eb_estimate(1, 1, prior = normal)
  expect_error(predict(fit, data.frame(beta = 5, s = 1)), "^z: is missing", class = "ebshrink_error")
  expect_error(predict(fit, z = 5, s = 1), "^newdata")
  expect_equal(predict(fit, data.frame(z = 5, s = 1, group = "unused"))$mean, 4)
})

test_that("a summary's advice can be typed in R", {
  expect_match(summary(quietly(eb_estimate(sparse()$z + 50, 1, prior = "normal")))$warnings, "pass `mode = 0`")
})

test_that("dates count as days, and a prior for each group needs the groups", {
  rows <- sparse()
  days <- seq_along(rows$z)
  by <- function(when) quietly(eb_estimate(rows$z * days / 100, 1, covariates = list(when = when)))$posterior$mean
  expect_equal(by(as.Date(days, origin = "1970-01-01")), by(days))
  grouped <- eb_estimate(1:2, 1, group = c("a", "b"), prior = normal)
  expect_error(eb_estimate(1:2, 1, prior = grouped), "^group: ", class = "ebshrink_error")
})
