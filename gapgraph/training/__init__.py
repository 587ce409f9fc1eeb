"""One training loop, and the parts that methods are assembled from."""
