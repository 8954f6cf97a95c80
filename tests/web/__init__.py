"""The HTTP API, on real processes."""
