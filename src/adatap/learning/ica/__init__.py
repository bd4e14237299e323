"""The mixing matrix and noise of independent sources."""
