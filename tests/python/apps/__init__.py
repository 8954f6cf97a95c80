"""Applications that the tests and their workers both import."""
