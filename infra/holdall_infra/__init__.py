"""What stands the stack up."""
