"""The HTTP routes, and the only FastAPI code."""
