quietly <- function(call) suppressWarnings(call, classes = "ebshrink_warning")
normal <- list(family = "normal", sigma = 2)

sparse <- function(rows = 500) {
  set.seed(1)
  s <- runif(rows, 0.5, 1.5)
  list(z = rnorm(rows, rnorm(rows, 0, 3) * (runif(rows) < 0.3), s), s = s)
}

draws <- function(result) {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  plot(result)
  graphics::par("usr")
}
