"""Opening a session and committing to it: its head, log, index and jobs."""
