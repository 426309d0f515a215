"""Sending files to a session: what can be sent, and how it travels and resumes."""
