eb_estimate <- function(z, s, ..., group = NULL) {
  if (missing(s)) refuse("s: give the standard errors, or 1 for z-scores. For a table of results, use eb_shrink()")
  fit(if (is.null(group)) "estimate" else "estimate_grouped", list(z = z, s = s, group = group, ...))
}

eb_counts <- function(events, trials = NULL, exposure = NULL, ...) {
  fit("estimate_counts", list(events = events, trials = trials, exposure = exposure, ...))
}

eb_arms <- function(experiment = NULL, arm, z = NULL, s = NULL, ...) {
  fit("estimate_arms", list(experiment = experiment, arm = arm, z = z, s = s, ...))
}

eb_joint <- function(z, s, ..., conditions = colnames(z)) {
  fit("estimate_joint", list(z = z, s = s, conditions = conditions, ...))
}

eb_plan <- function(prior, s = NULL, ...) {
  request <- as_request("plan", list(prior = unclass(eb_prior(prior)), s = s, ...))
  plan <- as_frame(checked(python("calls")$call("plan", request$columns, request$options))$posterior)
  structure(plan, class = c("eb_plan", "data.frame"))
}

fit <- function(name, arguments) {
  labels <- row_labels(arguments)
  refuse_other_order(arguments, labels)
  sent <- with_saved(arguments)
  if (name == "estimate" && !is.null(sent[["groups"]])) refuse("group: this prior has one for each group, so give each row's")
  request <- as_request(name, sent)
  answer <- checked(python("calls")$call(name, request$columns, request$options))
  result <- c(fields_of(answer), list(request = list(name = name, arguments = arguments)))
  if (name != "estimate_joint") {
    rows <- max(lengths(arguments[c("z", "events")]))
    result$posterior <- as_frame(answer$posterior, labels, rows)
    return(structure(result, class = "eb_fit"))
  }
  conditions <- as.character(result$prior[["conditions"]])
  as_matrix <- function(x, columns) structure(from_array(x), dimnames = list(labels, as.character(columns)))
  result$posterior <- lapply(answer$posterior, as_matrix, conditions)
  if (length(answer$contrasts)) result$contrasts <- lapply(answer$contrasts, as_matrix, result$contrast_names)
  result$sharing <- matrix(as.double(unlist(result$sharing)), length(conditions), dimnames = list(conditions, conditions))
  structure(result, class = c("eb_joint", "eb_fit"))
}

own_labels <- function(x) {
  if (is.data.frame(x) && .row_names_info(x) < 0) NULL else if (length(dim(x)) == 2) rownames(x) else names(x)
}

row_labels <- function(arguments) own_labels(if (is.null(arguments[["z"]])) arguments[["events"]] else arguments[["z"]])

# Rows are paired by position, so names that say otherwise are a mistake.
refuse_other_order <- function(arguments, labels) {
  is_shuffled <- function(own, first) length(own) == length(first) && !identical(own, first) && setequal(own, first)
  headings <- function(x) if (length(dim(x)) == 2) colnames(x)
  paired <- c("s", "df", "sample_size", "best_of", "trials", "exposure", "group", "weights", "covariates", "correlation", "contrasts")
  for (name in intersect(names(arguments), paired)) {
    given <- arguments[[name]]
    if (is_shuffled(own_labels(given), labels) || is_shuffled(headings(given), headings(arguments[["z"]]))) {
      refuse(name, ": has the same names as the estimates, in another order. Put it in theirs")
    }
  }
}
