"""`adatap ising`."""
