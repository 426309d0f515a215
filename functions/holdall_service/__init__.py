"""Holdall's service: exactly the code that Lambda runs."""

__version__ = "0.2.0"
