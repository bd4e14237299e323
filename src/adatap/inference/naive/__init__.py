"""Naive mean field, with no Onsager term."""
