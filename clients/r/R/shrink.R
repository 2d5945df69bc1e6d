eb_shrink <- function(x, ..., coef = NULL) {
  table <- as_results(x, coef)
  options <- with_saved(named(list(...)))
  if (!is.null(options[["groups"]])) options[c("prior", "groups")] <- list(options["groups"], NULL)
  # Row names go first, without a heading, as write.csv() has them.
  labels <- own_labels(table)
  columns <- c(if (!is.null(labels)) stats::setNames(list(labels), ""), Filter(is_flat, as.list(table)))
  answer <- checked(python("tables")$shrink(
    as.list(as_utf8(names(columns))), unname(lapply(columns, as_column)), to_json(named(options))
  ))
  table[names(answer$posterior)] <- lapply(answer$posterior, from_array)
  fields <- c(fields_of(answer), list(options = list(...), shape = dim(table)))
  structure(table, fit = fields, class = unique(c("eb_table", class(table))))
}

is_flat <- function(column) is.atomic(column) && NCOL(column) == 1

# Each package's results, by the components that its help pages document.
as_results <- function(x, coef) {
  if (inherits(x, "MArrayLM")) {
    return(limma_results(x, coef))
  }
  if (inherits(x, c("DGELRT", "DGEExact", "TopTags"))) {
    return(x$table)
  }
  if (inherits(x, "rma.uni")) {
    if (!x$int.only) refuse("x: this model's moderators would be ignored. Pass its data frame, and name them in `covariates`")
    if (inherits(x, "rma.uni.trimfill")) refuse("x: trimfill() adds studies that were never run. Pass the model before it")
    return(data.frame(study = x$slab[x$not.na], yi = as.double(x$yi), vi = as.double(x$vi)))
  }
  if (inherits(x, "DESeqDataSet")) refuse("x: pass DESeq2's results(), and not the data set")
  if (!(is.data.frame(x) || is.matrix(x) || inherits(x, "DataFrame"))) {
    refuse("x: must be a data frame, or the results of DESeq2, limma, edgeR or metafor. For vectors, use eb_estimate()")
  }
  if (is.data.frame(x) && !inherits(x, c("escalc", "data.table"))) x else as.data.frame(x)
}

limma_results <- function(x, coef) {
  if (is.null(x$t)) refuse("x: run limma's eBayes() on this fit first")
  if (!is.null(x$treat.lfc) && x$treat.lfc > 0) refuse("x: limma's treat() tests a threshold. Use eBayes()")
  choices <- if (is.null(colnames(x$t))) seq_len(ncol(x$t)) else setdiff(colnames(x$t), "(Intercept)")
  if (is.null(coef) && length(choices) != 1) refuse("coef: choose one of ", paste(choices, collapse = ", "))
  coef <- if (is.null(coef)) choices else coef
  columns <- list(logFC = x$coefficients[, coef], AveExpr = x$Amean, t = x$t[, coef], P.Value = x$p.value[, coef])
  as_frame(lapply(named(columns), unname), rownames(x$t))
}

summary.eb_table <- function(object, ...) {
  fields <- attr(object, "fit")
  # A part of the table is only a data frame.
  if (identical(fields[["shape"]][1], nrow(object)) && ncol(object) >= fields$shape[2]) as_summary(fields, fields$answers) else NextMethod()
}

# A data frame loses its attributes when columns are chosen, as subset() always does.
`[.eb_table` <- function(x, ...) {
  part <- NextMethod()
  if (inherits(part, "eb_table")) attr(part, "fit") <- attr(x, "fit")
  part
}

predict.eb_table <- function(object, newdata, ...) {
  options <- attr(object, "fit")$options
  options <- options[setdiff(names(options), c("prior", "mode", "reference"))]
  do.call(eb_shrink, c(list(newdata, prior = object), utils::modifyList(options, list(...))))
}

plot.eb_table <- function(x, ...) {
  fields <- attr(x, "fit")
  used <- fields[["used"]]
  means <- x[[paste0(fields$prefix, "mean")]]
  if (is.null(means)) refuse("plot() needs the column mean, which a wide table has for each condition")
  if (!is.null(used[["arm"]])) {
    return(plot_shrinkage(x[[paste0(fields$prefix, "raw_lift")]], means, "Measured lift", ...))
  }
  if (!is.null(used[["events"]])) {
    size <- c(used[["trials"]], used[["exposure"]])
    return(plot_shrinkage(x[[used$events]] / if (size %in% names(x)) x[[size]] else as.double(size), means, "Measured rate", ...))
  }
  raw <- if (used$z %in% names(x)) x[[used$z]] else log(x[[sub("^log\\((.*)\\)$", "\\1", used$z)]])
  plot_shrinkage(raw, means, used$z, ...)
}
