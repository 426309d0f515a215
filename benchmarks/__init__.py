"""Times Holdall and similar tools (its peers) on local stand-ins for AWS. See docs/performance.md."""
