"""The driver, its schemes and their results."""
