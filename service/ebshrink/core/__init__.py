"""Stateless computation: arrays in, immutable results out."""
