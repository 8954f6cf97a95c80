"""Workflows of three steps, beside DBOS."""
