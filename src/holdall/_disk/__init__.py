"""Reading a user's files without disturbing them. The reader process loads this, so imports stay light."""
