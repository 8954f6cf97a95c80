"""Talking to Redis: URLs, connections, failover and loading scripts."""
