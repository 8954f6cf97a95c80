"""The three ways to run a handler: on threads, on the event loop, and in child processes."""
