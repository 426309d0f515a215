"""Holdall beside its peers, on stand-ins for AWS behind a shaped link."""
