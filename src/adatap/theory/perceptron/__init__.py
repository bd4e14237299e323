"""The perceptron: Gardner's formula, and Bolthausen's iteration for it."""
