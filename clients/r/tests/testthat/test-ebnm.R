# What flashier asks for.
updates <- c("posterior_mean", "posterior_second_moment", "fitted_g", "log_likelihood")

test_that("it gives the plain maximum, and frees nothing", {
  set.seed(1)
  x <- rnorm(200, 5, 2)
  fit <- eb_ebnm(x, 1, prior_family = "normal", output = updates)
  variance <- mean(x^2) - 1
  expect_equal(fit$fitted_g$sigma^2, variance, tolerance = 1e-5)
  expect_equal(as.double(logLik(fit)), sum(dnorm(x, 0, sqrt(variance + 1), log = TRUE)))
  shrinkage <- variance / (variance + 1)
  expect_equal(fit$posterior$second_moment, (shrinkage * x)^2 + shrinkage, tolerance = 1e-5)
  expect_equal(coef(eb_ebnm(x / 100)), rep(0, 200))
  expect_equal(eb_ebnm(x, prior_family = "normal", mode = "estimate")$fitted_g$mode, mean(x), tolerance = 1e-4)
})

test_that("flashier's probe finds each family's sign", {
  for (family in c("point_normal", "point_exponential", "unimodal_nonnegative", "generalized_binary", "npmle")) {
    fit <- eb_ebnm(c(-10, 0, 10), rep(1, 3), prior_family = family, g_init = NULL, fix_g = FALSE, output = updates)
    expect_equal(all(coef(fit) >= 0), !family %in% c("point_normal", "npmle"))
  }
})

test_that("exact and uninformative rows add nothing to the likelihood", {
  held <- function(output) eb_ebnm(c(a = 5, b = 3, c = 7), c(1, 0, Inf), g_init = normal, fix_g = TRUE, output = output)
  fit <- held(updates)
  expect_equal(coef(fit), c(a = 4, b = 3, c = 0))
  expect_equal(fit$posterior$second_moment, c(16.8, 9, 4))
  expect_equal(as.double(fit$log_likelihood), dnorm(5, 0, sqrt(5), log = TRUE))
  expect_equal(held("lfsr")$posterior$lfsr, c(pnorm(-4 / sqrt(0.8)), 0, 0.5))

  sampler <- held("posterior_sampler")$posterior_sampler
  set.seed(1)
  drawn <- sampler(4000)
  expect_equal(colMeans(drawn), c(a = 4, b = 3, c = 0), tolerance = 0.05)
  set.seed(1)
  expect_identical(sampler(4000), drawn)
  expect_false(identical(sampler(4000), drawn))
})

test_that("a warm start never lowers the likelihood, and a null fit can be sent back", {
  rows <- sparse()
  first <- eb_ebnm(rows$z, rows$s, prior_family = "normal_scale_mixture")
  expect_gte(logLik(eb_ebnm(rows$z, rows$s, g_init = first$fitted_g)), logLik(first))
  null <- eb_ebnm(rows$z / 100)
  expect_equal(coef(eb_ebnm(3, g_init = null$fitted_g, fix_g = TRUE)), 0)
  expect_gt(max(coef(eb_ebnm(rows$z, g_init = null$fitted_g))), 1)
})

test_that("it takes ashr's priors, and ebnm's scale", {
  g <- structure(data.frame(pi = c(0.7, 0.3), mean = 0, sd = c(0, 2)), class = "normalmix")
  slab <- 0.3 * dnorm(3, 0, sqrt(5))
  fit <- eb_ebnm(3, g_init = g, fix_g = TRUE)
  expect_equal(coef(fit), 2.4 * slab / (slab + 0.7 * dnorm(3)))
  expect_equal(predict(fit, list(x = 3, s = 1))$mean, coef(fit))
  expect_equal(eb_ebnm(sparse()$z, prior_family = "point_laplace", scale = 4)$fitted_g$lambda, 0.25)
  expect_output(print(fit), "Log-likelihood")
})

test_that("a g_init is never taken for another prior", {
  theirs <- function(class, ...) structure(list(...), class = class)
  flat <- theirs("normalmix", pi = 1, mean = 0, sd = Inf)
  expect_equal(coef(eb_ebnm(c(3, -2), g_init = flat, fix_g = TRUE)), c(3, -2))
  expect_equal(coef(eb_estimate(5, 1, prior = theirs("normalmix", pi = 1, mean = 0, sd = 2))), 4)
  expect_error(eb_ebnm(1:3, g_init = theirs("laplacemix", pi = 1, mean = 0, scale = 1)), "name the family")
  expect_error(eb_ebnm(1:3, g_init = theirs("tnormalmix", pi = 1), fix_g = TRUE), "tnormalmix cannot be read")
  # About the mode 5, the variance is 5 - 1.
  again <- eb_ebnm(5 + c(-3, -1, 1, 3), g_init = list(family = "normal", mode = 5, sigma = 1))
  expect_equal(coef(again), 5 + 0.8 * c(-3, -1, 1, 3), tolerance = 1e-4)
  expect_equal(predict(again, list(x = 9), s = 2)$mean, 7, tolerance = 1e-4)
})

test_that("information criteria count only what they can", {
  fit <- eb_ebnm(c(-3, -1, 1, 3, NA), prior_family = "normal")
  expect_equal(BIC(fit), log(4) - 2 * sum(dnorm(c(-3, -1, 1, 3), 0, sqrt(5), log = TRUE)))
  expect_true(is.na(AIC(eb_ebnm(sparse()$z, prior_family = "npmle"))))
})
