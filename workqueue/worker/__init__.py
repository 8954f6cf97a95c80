"""The worker. loop.py is its centre; every other file is one of its duties."""
