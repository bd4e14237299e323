"""Large-N theory. `free_entropy` is lim (1/N) ln Z, with priors of mass 1."""

__all__: list[str] = []
