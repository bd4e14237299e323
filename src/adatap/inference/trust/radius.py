"""Whether one multiplier holds the variables near their sphere."""

from collections.abc import Iterator

from adatap.inference.answer import Answer
from adatap.inference.sphere import is_on_sphere, radial_variance
from adatap.inference.trust.verdict import Finding

_SPREAD = 0.3  # of sum(S^2), which 22 free variables reach
ON_SPHERE = "Add log_z_correction() to log_z, and check the marginals by sampling on the sphere."


def radial_findings(answer: Answer) -> Iterator[Finding]:
    """On a sphere, one from the deviation of sum(S^2), which the true model does not have."""
    if not is_on_sphere(model := answer.model):
        return
    try:
        spread = radial_variance(model, answer._solution) ** 0.5 / model.n_variables
    except ValueError as error:
        yield Finding(f"The answer could not be checked: {error}.", ON_SPHERE)
        return
    reason = f"Under the multiplier, sum(S^2) varies by {spread:.0%}"
    if spread <= _SPREAD:
        yield Finding(f"{reason}.")
    else:
        cause = "the variables are few, or condense along one direction"
        yield Finding(f"{reason}: {cause}, so the marginals are rough.", ON_SPHERE)
