"""Requesting and building a session's zip."""
