"""Creating, closing and deleting sessions and tenants, and purging files."""
