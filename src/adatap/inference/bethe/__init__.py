"""Belief propagation on sparse graphs."""
