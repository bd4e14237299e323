"""Large-N theory. `free_entropy` is lim (1/N) ln Z, with priors of mass 1."""

from adatap.theory.edge import at_line, spectral_edge
from adatap.theory.gardner_formula import capacity, gardner
from adatap.theory.replica_symmetric import replica
from adatap.theory.teacher_student_branches import state_evolution, teacher_student
from adatap.theory.teacher_student_thresholds import thresholds

__all__ = [
    "at_line",
    "capacity",
    "gardner",
    "replica",
    "spectral_edge",
    "state_evolution",
    "teacher_student",
    "thresholds",
]
