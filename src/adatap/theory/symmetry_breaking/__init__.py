"""Parisi's solution of the SK model."""
