"""The Gaussian part of a model, in one representation a file."""

from adatap.forms.base import Form, Gaussian, Shifts, Sites
from adatap.forms.data_space import DataSpace
from adatap.forms.kernel import KernelForm
from adatap.forms.weight_space import WeightSpace
from adatap.model import KernelModel, Model

__all__ = ["Form", "Gaussian", "KernelForm", "Shifts", "Sites", "cheapest_form"]


def cheapest_form(model: Model | KernelModel) -> Form:
    """The form whose factorisation costs least for this model."""
    if isinstance(model, KernelModel):
        return KernelForm(model.kernel_matrix)
    design = model.design
    if design is not None and model.couplings is None and len(design) < model.n_variables:
        return DataSpace(design, model.fields)
    return WeightSpace(model.couplings, design, model.fields)
