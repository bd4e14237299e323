"""Several fixed points, and their mixture."""
