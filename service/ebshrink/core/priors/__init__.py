"""Distributions of the true effects: components, and the families that are made of them."""
