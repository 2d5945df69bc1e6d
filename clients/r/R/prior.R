eb_prior <- function(x) {
  if (is.character(x) && length(x) == 1) {
    x <- if (startsWith(trimws(x), "{")) from_json(x) else list(family = x)
  }
  if (inherits(x, "eb_table")) x <- attr(x, "fit")
  if (!is.list(x)) refuse("prior: must be a family's name, a list, JSON, or an earlier result")
  if (!is.null(x[["groups"]])) refuse("this result has a prior for each group: take one from its `groups`")
  for (field in c("fitted_g", "prior")) if (!is.null(x[[field]])) x <- x[[field]]
  if (inherits(x, c("normalmix", "laplacemix", "gammamix", "unimix", "tnormalmix", "horseshoe"))) x <- from_ebnm(x)
  structure(unclass(x), class = c("eb_prior", "list"))
}

eb_json <- function(x) to_json(unclass(eb_prior(x)))

print.eb_prior <- function(x, ...) {
  cat(prior_in_brief(x), "\n", sep = "")
  invisible(x)
}

prior_in_brief <- function(prior) {
  numbers <- Filter(function(each) is.numeric(each) && length(each) == 1 && !inherits(each, "AsIs"), unclass(prior))
  parts <- sprintf("%s = %.4g", names(numbers), as.double(numbers))
  if (length(prior[["components"]])) parts <- c(parts, paste(length(prior[["components"]]), "components"))
  paste0(prior[["family"]], if (length(parts)) paste0(" (", paste(parts, collapse = ", "), ")"))
}

# An answer's summary, whose warnings are worded for R.
fields_of <- function(answer) {
  fields <- with_priors(from_json(answer$summary))
  fields$warnings <- unname(Map(list, code = answer$warnings$code, message = answer$warnings$message))
  fields
}

# The fields of a summary, with each prior marked as one.
with_priors <- function(fields) {
  if (!is.null(fields[["prior"]])) fields$prior <- eb_prior(fields[["prior"]])
  if (!is.null(fields[["groups"]])) {
    fields$groups <- stats::setNames(lapply(fields$groups, with_priors), vapply(fields$groups, `[[`, "", "group"))
  }
  fields
}

# `prior` may be an earlier result, whose groups then have their own.
with_saved <- function(arguments) {
  given <- arguments[["prior"]]
  if (inherits(given, "eb_table")) given <- attr(given, "fit")
  if (is.list(given) && !is.null(given[["groups"]])) {
    arguments[c("prior", "groups")] <- list(NULL, given[["groups"]])
  } else if (!is.null(given)) {
    arguments$prior <- unclass(eb_prior(given))
  }
  if (!is.null(arguments[["groups"]])) arguments$groups <- unname(lapply(arguments[["groups"]], `[`, c("group", "prior")))
  arguments
}
