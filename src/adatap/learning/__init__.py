"""Learning of parameters from data."""
