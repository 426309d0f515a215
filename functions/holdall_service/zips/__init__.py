"""Laying out a zip before a byte of it is read. Nothing here does I/O."""
