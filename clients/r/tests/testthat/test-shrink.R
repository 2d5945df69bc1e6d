test_that("a table keeps its own columns and row names", {
  table <- data.frame(
    beta = c(5, NA, -10), se = 1L, kind = factor(c("a", NA, "b")), day = as.Date("2024-03-01"),
    row.names = c("x", "y", "z")
  )
  shrunk <- quietly(eb_shrink(table, prior = normal, outputs = c("mean", "discovery")))
  expect_equal(as.list(shrunk)[1:4], as.list(table))
  expect_equal(shrunk[c("x", "y"), "eb_mean"], c(4, NA))
  expect_identical(shrunk$eb_discovery, c(TRUE, FALSE, TRUE))
  expect_equal(predict(shrunk, data.frame(beta = 10, se = 1))$eb_mean, 8)
  expect_error(eb_shrink(shrunk), "pass `prefix`", class = "ebshrink_error")
  expect_gt(draws(shrunk)[2], 5)
})

test_that("options take vectors and numbers, and groups are saved", {
  rows <- sparse()
  table <- data.frame(gain = rows$z, low = rows$z - 1.959964 * rows$s, high = rows$z + 1.959964 * rows$s, site = 1:2)
  shrunk <- quietly(eb_shrink(table, z = "gain", ci = c("low", "high"), group_by = "site", mode = 0, top = 5))
  expect_equal(shrunk$eb_mean, coef(quietly(eb_estimate(rows$z, rows$s, group = table$site, mode = 0))), tolerance = 1e-5)
  expect_match(summary(shrunk)$answers, "top 5")
  expect_s3_class(summary(shrunk[1:3, ]), "table")
  expect_equal(quietly(predict(shrunk, table[1:2, ]))$eb_mean, shrunk$eb_mean[1:2])
  expect_error(eb_shrink(data.frame(a = 1, b = 2)), "pass `z` `s`")
})

test_that("limma's and edgeR's objects are read by their documented parts", {
  rows <- sparse()
  t <- cbind(`(Intercept)` = 9, treated = rows$z / rows$s)
  rownames(t) <- paste0("g", 1:500)
  fit <- structure(list(coefficients = t * rows$s, t = t, p.value = 2 * pt(-abs(t), 8)), class = "MArrayLM")
  shrunk <- quietly(eb_shrink(fit))
  expect_equal(rownames(shrunk), rownames(t))
  expected <- quietly(eb_estimate(rows$z, rows$s, df = 8, moderated = TRUE))
  expect_equal(shrunk$eb_mean, coef(expected), tolerance = 1e-3)

  test <- list(table = data.frame(logFC = rows$z, LR = t[, 2]^2, PValue = 2 * pnorm(-abs(t[, 2]))))
  expected <- quietly(eb_estimate(rows$z, rows$s))
  expect_equal(quietly(eb_shrink(structure(test, class = "DGELRT")))$eb_mean, coef(expected), tolerance = 1e-6)
})

test_that("a meta-analysis agrees with metafor's own maximum", {
  skip_if_not_installed("metafor")
  set.seed(2)
  vi <- runif(40, 0.02, 0.2)
  studies <- metafor::escalc("GEN", yi = rnorm(40, 0.5, sqrt(0.3 + vi)), vi = vi)
  theirs <- metafor::rma(studies, method = "ML")
  for (given in list(studies, theirs)) {
    shrunk <- quietly(eb_shrink(given, plain_maximum = TRUE))
    expect_equal(shrunk$eb_mean, metafor::blup(theirs)$pred, tolerance = 1e-3)
  }
  expect_error(eb_shrink(metafor::rma(yi, vi, mods = ~vi, data = studies)), "moderators")
  expect_error(eb_shrink(metafor::trimfill(theirs)), "never run")
})

test_that("text that is not UTF-8 is kept, and does not crash R", {
  table <- data.frame(beta = 5, se = 1, name = "caf\xe9")
  names(table)[3] <- "g\xe8ne"
  shrunk <- quietly(eb_shrink(table, prior = normal))
  expect_identical(shrunk[[3]], table[[3]])
  expect_equal(shrunk$eb_mean, 4)
  expect_equal(quietly(eb_estimate(5, 1, group = "caf\xe9", prior = normal))$posterior$mean, 4)
})

test_that("a subset keeps the prior, and does not answer for the whole", {
  part <- subset(quietly(eb_shrink(data.frame(beta = c(5, -10), se = 1), prior = normal)), beta > 0)
  expect_equal(predict(part, data.frame(beta = 10, se = 1))$eb_mean, 8)
  expect_gt(draws(part)[2], 5)
  expect_s3_class(summary(part), "table")
  long <- data.frame(gene = 1:250, tissue = rep(c("a", "b"), each = 250), beta = sparse()$z, se = 1)
  shrunk <- quietly(eb_shrink(long, id = "gene", condition = "tissue"))
  expect_s3_class(summary(shrunk), "eb_summary")
  expect_s3_class(summary(shrunk[1:3, ]), "table")
  expect_s3_class(summary(shrunk[c("beta", "eb_mean")]), "table")
})
