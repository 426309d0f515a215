"""What can be told from bytes and names. No I/O."""
