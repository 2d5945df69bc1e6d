"""The models that a request leaves open, and the choice among them."""
