"""The Gaussian part of a model, in one representation a file."""

from adatap.forms.base import PRODUCTS_ONLY, Form, Gaussian, Shifts, Sites, factorised_size
from adatap.forms.blocks import BlockForm
from adatap.forms.data_space import DataSpace
from adatap.forms.grouped import GroupedForm
from adatap.forms.grouped_blocks import GroupedBlockForm
from adatap.forms.kernel import KernelForm
from adatap.forms.kernel_classes import KERNEL_ARRAYS, KernelClassesForm
from adatap.forms.weight_space import WeightSpace
from adatap.model import KernelModel, Model
from adatap.model.matrices import FEWER_POINTS
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.matrices.shared import Shared
from adatap.numerics.memory import require_memory

__all__ = ["Form", "Gaussian", "KernelForm", "Shifts", "Sites", "cheapest_form"]


def cheapest_form(model: Model | KernelModel) -> Form:
    """The form whose factorisation costs least for this model."""
    if isinstance(model, KernelModel):
        _require_room(model, FEWER_POINTS)
        if model._has_blocks:
            size, count = model.n_variables, model._families[1].size
            what = f"a kernel model of {size:,} rows and {count} classes"
            require_memory(8.0 * KERNEL_ARRAYS * count * size**2, what, FEWER_POINTS)
            return KernelClassesForm(model._kernel_matrix)
        return KernelForm(model._kernel_matrix)
    _require_room(model, PRODUCTS_ONLY)
    design = model._design
    if isinstance(design, Shared) and design.groups is not None:
        return GroupedBlockForm(design.groups, design.size, model.fields)
    if design is not None and model._has_blocks:
        return BlockForm(design, model.fields, *model._families, model._couplings)
    if isinstance(design, Grouped):
        return GroupedForm(design, model.fields)
    if design is not None and model.couplings is None and design.shape[0] < model.n_variables:
        return DataSpace(design, model.fields)
    return WeightSpace(model._couplings, design, model.fields)


def _require_room(model: Model | KernelModel, remedy: str) -> None:
    """A solve holds up to four work arrays of the size that it factorises."""
    size = factorised_size(model)
    require_memory(32.0 * size**2, f"factorising {size:,} x {size:,} matrices", remedy)
