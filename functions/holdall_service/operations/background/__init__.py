"""What runs with no request: the sweeper, and the table of job kinds."""
