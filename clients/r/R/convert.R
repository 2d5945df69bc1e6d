# R's values as Python takes them, and back.

# Numbers go as an array, which reticulate neither copies nor takes for a scalar. Labels go as a factor.
as_column <- function(x) {
  if (is.numeric(x) || (is.logical(x) && all(is.na(x)))) {
    return(as_array(x))
  }
  labels <- if (is.logical(x)) tolower(x) else as.character(x)
  levels <- unique(labels[!is.na(labels)])
  list(levels = as.list(as_utf8(levels)), codes = as.array(match(labels, levels, nomatch = 0L)))
}

# Bytes that are not UTF-8, as from a Latin-1 file, would crash reticulate. They go as <e9>.
as_utf8 <- function(x) iconv(enc2utf8(x), "UTF-8", "UTF-8", sub = "byte")

as_array <- function(x) array(as.double(x), length(x))

# Labels that are numbers keep their digits: 100000 is not 1e+05.
as_labels <- function(x) {
  as_column(if (is.numeric(x)) ifelse(is.na(x), NA, sprintf(ifelse(x %in% trunc(x), "%.17g", "%.15g"), x)) else x)
}

as_cells <- function(x, name) {
  if (is.null(dim(x)) && length(x) == 1) {
    return(as_column(x))
  }
  cells <- as.matrix(x)
  if (!is.numeric(cells)) refuse(name, ": must hold only numbers")
  array(as.double(cells), dim(cells))
}

# The arguments of a Python function, as its columns and the JSON of all the others.
as_request <- function(name, arguments) {
  key <- paste("kinds of", name)
  if (is.null(loaded[[key]])) loaded[[key]] <- unlist(python("calls")$kinds(name))
  arguments <- named(arguments)
  kinds <- loaded[[key]][names(arguments)]
  is_column <- kinds %in% c("COLUMN", "LABELS", "CELLS", "COVARIATES")
  convert <- function(x, argument, kind) {
    if (kind %in% c("COLUMN", "LABELS") && (is.list(x) || NCOL(x) > 1)) {
      refuse(argument, ": must be a vector. For a table of results use eb_shrink(), and for a matrix eb_joint()")
    }
    switch(kind,
      COLUMN = as_column(if (argument == "weights" && is.logical(x)) as.double(x) else x),
      LABELS = as_labels(x),
      CELLS = as_cells(x, argument),
      COVARIATES = lapply(as_covariates(x), function(each) if (!is.null(each)) as_column(each))
    )
  }
  columns <- Map(convert, arguments[is_column], names(arguments)[is_column], kinds[is_column])
  list(columns = columns, options = to_json(arguments[!is_column]))
}

as_covariates <- function(x) {
  x <- if (is.matrix(x)) as.data.frame(x) else x
  if (!is.list(x) || is.null(names(x))) refuse("covariates: must be a data frame, or a named list of columns")
  as_days <- function(each) if (inherits(each, c("Date", "POSIXt"))) as.double(as.POSIXct(each)) / 86400 else each
  stats::setNames(lapply(as.list(x), as_days), as_utf8(names(x)))
}

named <- function(arguments) {
  if (length(arguments) && (is.null(names(arguments)) || !all(nzchar(names(arguments))))) {
    refuse("name each further argument, as in level = 0.9")
  }
  Filter(Negate(is.null), arguments)
}

to_json <- function(x) {
  if (!length(x)) {
    return("{}")
  }
  # JSON has only null for these, which would ask for the default.
  for (name in names(x)) {
    is_na <- is.atomic(x[[name]]) && length(x[[name]]) == 1 && is.na(x[[name]])
    if (is_na || any(rapply(x[name], is.infinite, "numeric"))) refuse(name, ": cannot be NA or infinite")
  }
  # 17 digits give a double back exactly.
  as_utf8(as.character(jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(17), null = "null", na = "null")))
}

# A list of scalars becomes a vector. One of a single element is marked with I(), so that it goes back as a list.
from_json <- function(text) {
  simplified <- function(x) {
    if (!is.list(x) || !length(x)) {
      return(x)
    }
    if (is.null(names(x)) && !any(vapply(x, is.list, NA))) {
      x[vapply(x, is.null, NA)] <- NA
      return(if (length(x) == 1) I(x[[1]]) else unlist(x))
    }
    lapply(x, simplified)
  }
  # JSON has one kind of number, whether or not it is written with a point.
  simplified(rapply(jsonlite::parse_json(text), as.double, "integer", how = "replace"))
}

from_array <- function(x) {
  if (length(dim(x)) == 1) dim(x) <- NULL
  if (anyNA(x)) x[is.na(x)] <- NA
  x
}

# Row names must differ, so repeated ones are told apart as make.unique() does.
as_frame <- function(columns, labels = NULL, rows = length(columns[[1]])) {
  labels <- if (is.null(labels)) .set_row_names(rows) else make.unique(ifelse(is.na(labels), "NA", labels))
  structure(lapply(columns, from_array), class = "data.frame", row.names = labels)
}
