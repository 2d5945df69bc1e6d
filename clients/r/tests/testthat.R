library(testthat)
library(ebshrink)

test_check("ebshrink")
