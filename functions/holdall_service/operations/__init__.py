"""The rules: what each request, event and job does."""
