"""Models, errors, limits and name rules that the service and the client share."""
