"""Binary pairwise problems, with a reader for each format."""
