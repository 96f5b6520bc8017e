"""What surrounds every route: the gateway, guards, bodies, errors and metrics."""
