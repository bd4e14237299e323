"""Exit statuses other than success."""

BAD_INPUT = 2
NOT_CONVERGED = 3
