"""What every benchmark shares: the link, the running service, the counts and the report."""
