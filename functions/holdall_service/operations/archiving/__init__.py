"""Building a session's zip. Only the worker loads this."""
