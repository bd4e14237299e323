"""Leave-one-out predictions."""
