"""Matrices that PyTorch or CuPy holds."""
