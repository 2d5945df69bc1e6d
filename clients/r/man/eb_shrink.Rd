\name{eb_shrink}
\alias{eb_shrink}
\alias{predict.eb_table}
\title{Shrink a table of results}
\description{
Reads a table as the command \code{ebshrink estimate} does: it recognises the estimates and their errors by name, and checks
them against the table's own statistics.
}
\usage{
eb_shrink(x, ..., coef = NULL)

\method{predict}{eb_table}(object, newdata, ...)
}
\arguments{
\item{x, newdata}{A data frame or matrix; DESeq2's \code{results}; limma's \code{topTable} or \code{eBayes}; edgeR's \code{topTags} or one of its tests; or metafor's \code{escalc} or \code{rma}. Give all the rows, and not only the top ones.}
\item{\dots}{The command's options, with underscores for hyphens: \code{z = "lift"}, \code{ci = c("low", "high")}, \code{group_by = "tissue"}, \code{threshold = 0.5}.}
\item{coef}{For a limma fit with several coefficients: which one.}
\item{object}{An earlier result, under whose prior \code{newdata} is scored.}
}
\value{
The data frame, with new columns such as \code{eb_mean}, \code{eb_lower}, \code{eb_upper} and \code{eb_s_value}. Its attribute
\code{"fit"} holds the prior, the warnings and the columns that were \code{used}. It has \code{summary} and \code{plot} methods.
}
\examples{
set.seed(1)
genes <- data.frame(log2FoldChange = rnorm(500, c(rnorm(100, 0, 2), rep(0, 400)), 0.4), lfcSE = 0.4)
shrunk <- eb_shrink(genes)
summary(shrunk)
head(shrunk[order(shrunk$eb_s_value), ])
}
