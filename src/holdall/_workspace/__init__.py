"""Keeping a folder and a session's workspace the same."""
