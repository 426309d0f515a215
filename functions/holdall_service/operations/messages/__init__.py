"""A session's conversation, and turning it into a model's input."""
