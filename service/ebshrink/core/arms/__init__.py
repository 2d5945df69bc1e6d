"""Experiments with several arms, whose lifts share the error of one control."""
