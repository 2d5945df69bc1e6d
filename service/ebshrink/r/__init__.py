"""The Python side of the R package in `clients/r`, which only converts and prints."""
