"""The SK model with replica symmetry, and Bolthausen's iteration for it."""
