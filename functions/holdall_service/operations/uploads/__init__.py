"""Bringing files in: reserving quota, verifying the bytes and recording them."""
