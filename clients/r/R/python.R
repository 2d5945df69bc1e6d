# Finding the Python side, and calling it.
#
# The package carries its own copy of the Python sources, so the two always match, and nothing named ebshrink
# is ever fetched from a registry. Only these libraries are.
requirements <- c("numpy>=2.2", "orjson>=3.10", "pyarrow>=20", "scipy>=1.15", "threadpoolctl>=3.5")

loaded <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  reticulate::py_require(requirements, python_version = ">=3.11")
}

# Python starts at the first call, so that the user can choose one before that.
python <- function(module) {
  if (is.null(loaded[[module]])) {
    loaded[[module]] <- tryCatch(
      reticulate::import_from_path(paste0("ebshrink.r.", module), system.file("python", package = "ebshrink")),
      error = function(error) stop(cannot_load(error), call. = FALSE)
    )
  }
  loaded[[module]]
}

cannot_load <- function(error) {
  cause <- strsplit(conditionMessage(error), "\n", fixed = TRUE)[[1]][1]
  where <- if (reticulate::py_available()) reticulate::py_exe() else "python3"
  paste0(
    "ebshrink could not start its Python side: ", cause, "\n",
    "It needs Python 3.11 or later. Do one of these, and restart R:\n",
    "- Let reticulate set one up, which takes a network: Sys.setenv(RETICULATE_PYTHON = \"managed\")\n",
    "- In a checkout of ebshrink, run: ", shQuote(where), " -m pip install .\n",
    "  Then use that Python: Sys.setenv(RETICULATE_PYTHON = ", deparse(where), ")"
  )
}

# Raises the answer's error and its warnings, as R's own.
checked <- function(answer) {
  if (!is.null(answer$error)) {
    stop(errorCondition(answer$error$message, field = answer$error$field, row = answer$error$row, class = "ebshrink_error"))
  }
  for (index in seq_along(answer$warnings$code)) {
    code <- answer$warnings$code[[index]]
    warning(warningCondition(answer$warnings$message[[index]], code = code, class = c(paste0("ebshrink_", code), "ebshrink_warning")))
  }
  answer
}

refuse <- function(...) stop(errorCondition(paste0(...), class = "ebshrink_error"))
