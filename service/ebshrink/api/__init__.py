"""The HTTP service. One process speaks HTTP and admits requests; worker processes do all the computing."""
