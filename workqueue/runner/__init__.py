"""Processes: loading a target, signals, the supervisor, reloading and the local Redis."""
