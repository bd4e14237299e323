"""The warning that estimators give when a fit stops short."""

import warnings

from sklearn import exceptions

from adatap.inference import driver
from adatap.inference.posterior import Posterior


class ConvergenceWarning(driver.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit did not converge. A filter on adatap's or scikit-learn's warning catches it."""


def report_convergence(posterior: Posterior, optimised: bool, tol: float) -> bool:
    """Whether both the solver and the evidence search converged; warns if not."""
    if not posterior.converged:
        driver.warn_unconverged(
            posterior.status, posterior.residual, posterior.n_iter, tol, ConvergenceWarning
        )
    elif not optimised:
        warnings.warn(
            "the search for hyperparameters stopped short of a maximum of the evidence, at log "
            f"evidence {posterior.log_z:.6g}. The posterior is right for the values reached. "
            "Hold some of them fixed, or choose a log-concave prior and likelihood.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return posterior.converged and optimised
