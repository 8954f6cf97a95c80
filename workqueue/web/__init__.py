"""Flask: the producer's API and dashboard, and the worker's small app."""
