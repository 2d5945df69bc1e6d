# mashr's whole workflow on z.csv and s.csv in a folder. Writes mean.csv, and prints CPU and wall seconds.
suppressMessages(library(mashr))
folder <- commandArgs(trailingOnly = TRUE)[1]
cells <- function(name) as.matrix(read.csv(file.path(folder, name), header = FALSE))
z <- cells("z.csv")
s <- cells("s.csv")

seconds <- system.time(capture.output({
  data <- mash_set_data(z, s)
  strong <- get_significant_results(mash_1by1(data), 0.05)
  learnt <- cov_ed(data, cov_pca(data, min(5, ncol(z) - 1), subset = strong), subset = strong)
  fit <- mash(data, c(cov_canonical(data), learnt), verbose = FALSE)
}))

write.table(get_pm(fit), file.path(folder, "mean.csv"), sep = ",", row.names = FALSE, col.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]], seconds[["elapsed"]], "\n")
