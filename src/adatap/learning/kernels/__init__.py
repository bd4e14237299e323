"""The parameters of a kernel, dense or on inducing points."""
