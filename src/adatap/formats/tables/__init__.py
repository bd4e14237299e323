"""Users' tables: from a file to typed columns, and on to a design matrix."""
