"""The adaptive method with the rows on a cluster."""
