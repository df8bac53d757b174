"""A package, so that one federation serves all of its tests and ends with them."""
