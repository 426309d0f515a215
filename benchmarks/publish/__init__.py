"""Writes the figures of one whole run into the docs."""
