"""Couplings and fields from binary data."""
