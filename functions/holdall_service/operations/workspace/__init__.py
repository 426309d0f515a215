"""Changing a workspace by path, and listing it for a pull."""
