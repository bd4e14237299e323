"""A student that learns from a teacher: state evolution, its fixed points and thresholds."""
