"""Checking a running service by using it."""
