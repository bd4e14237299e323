"""Bayesian linear models, on rows in memory, in pieces or on a cluster."""
