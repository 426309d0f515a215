"""The format of each item in the tables, and every key in the tables and the bucket."""
