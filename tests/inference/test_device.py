"""PyTorch and CuPy arrays give the NumPy answer, and only vectors cross during a solve."""

import pickle
import subprocess
import sys
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from cupy_stand_in import MODULES
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import labelled, probit, rbf, symmetric
from scipy.sparse import csr_array

from adatap import (
    KernelModel,
    Model,
    ensembles,
    exact,
    likelihoods,
    priors,
    solve,
    solve_batch,
    solve_states,
)
from adatap.numerics.device import algebra as device
from adatap.numerics.device.library import library_of
from adatap.numerics.matrices import as_matrix


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(monkeypatch):
    """CuPy where it is installed, and otherwise a stand-in."""
    if find_spec("cupy") is None:
        for name, module in MODULES.items():
            monkeypatch.setitem(sys.modules, name, module)
    return import_module("cupy")


@pytest.fixture(params=["torch", "cupy"])
def put(request, monkeypatch):
    """Moves an array to the device."""
    monkeypatch.setattr(device, "BLOCK_ENTRIES", 2000)
    library = request.getfixturevalue(request.param)
    if request.param == "cupy":
        return library.asarray
    return partial(library.tensor, device="cuda" if library.cuda.is_available() else "cpu")


def spins(rng, put, size=30, prior=None, strength=0.4):
    couplings, fields = symmetric(rng, size, strength), 0.3 * rng.standard_normal(size)
    return Model(prior or priors.Ising(), couplings=put(couplings), fields=put(fields))


def classes(rng, put, shape=(90, 20), prior=None, **options):
    design, labels = labelled(rng, *shape)
    rows = {"targets": put(labels), "offsets": put(rng.normal(0, 0.1, len(labels)))}
    rows |= {"weights": put(rng.integers(0, 3, len(labels))), "likelihood": likelihoods.Probit()}
    return Model(prior or priors.Gaussian(), design=put(design), **rows, **options)


def regression(rng, put, shape, prior, likelihood, **options):
    design = rng.standard_normal(shape) / np.sqrt(shape[1])
    targets = design @ (rng.standard_normal(shape[1]) * (rng.random(shape[1]) < 0.2))
    targets += 0.3 * rng.standard_t(3, shape[0])
    return Model(prior, design=put(design), targets=put(targets), likelihood=likelihood, **options)


def process(rng, put, likelihood):
    points = rng.standard_normal((40, 2))
    targets = np.sign(points[:, 0])
    targets[:2] *= -1
    kernel = put(rbf(points, points, length=2))
    return KernelModel(kernel, targets=put(targets), likelihood=likelihood)


SPIKE, NOISY, EXACT = priors.SpikeAndSlab(0.2), likelihoods.Gaussian(0.2), likelihoods.Gaussian(0)
PROBLEMS = {
    "spins": spins,
    "many spins": lambda rng, put: spins(rng, put, 400),  # the early steps are in float32
    "unbounded": lambda rng, put: spins(rng, put, prior=priors.Gaussian(), strength=0.3),
    "tall": classes,
    "wide": lambda rng, put: classes(rng, put, (20, 50)),
    "both": lambda rng, put: classes(rng, put, couplings=put(symmetric(rng, 20, 0.2))),
    "loose": lambda rng, put: regression(rng, put, (40, 60), SPIKE, likelihoods.Gaussian(0.1)),
    "outliers": lambda rng, put: regression(
        rng, put, (60, 8), priors.Gaussian(), likelihoods.StudentT(3, 0.3)
    ),
    "constraints": lambda rng, put: regression(rng, put, (8, 30), priors.Laplace(), EXACT),
    "stiff": lambda rng, put: regression(
        rng, put, (4, 30), priors.Gaussian(), EXACT, couplings=put(symmetric(rng, 30, 0.2))
    ),
    "process": lambda rng, put: process(rng, put, likelihoods.Probit()),
    "robust process": lambda rng, put: process(rng, put, likelihoods.StudentT(3, 0.5)),
}
NEGATIVE = {"loose": 0, "outliers": 1, "robust process": 1}  # which sites have such a precision
CASES = [(name, "auto") for name in PROBLEMS] + [
    *[("spins", method) for method in ("spectral", "naive", ensembles.SK(0.4))],
    *[(name, method) for name in ("tall", "wide") for method in ("spectral", ensembles.IID())],
    *[(name, "naive") for name in ("tall", "process")],
]


def build(name, put):
    return PROBLEMS[name](np.random.default_rng(1), put)


@cache
def in_numpy(name, method):
    return solve(build(name, np.asarray), method)


def assert_same(found, expected, names=("mean", "variance", "log_z")):
    assert type(found.mean) is np.ndarray
    for name in names:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(("name", "method"), CASES, ids=str)
def test_answer_is_numpys_and_only_vectors_cross(name, method, put, monkeypatch):
    adapter, axes = type(library_of(put(np.zeros(1)))), []

    def watch(transfer):
        def watched(self, array):
            axes.append(sum(length > 1 for length in array.shape) if all(array.shape) else 0)
            return transfer(self, array)

        return watched

    expected = in_numpy(name, method)
    for direction in ("upload", "download"):
        monkeypatch.setattr(adapter, direction, watch(getattr(adapter, direction)))
    found = solve(build(name, put), method)
    assert max(axes) == 1
    assert_same(found, expected)
    if name in NEGATIVE:
        assert found._solution.sites[NEGATIVE[name]].precision.min() < 0


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "many spins"])
def test_everything_asked_of_a_posterior_is_numpys(name, put):
    expected, found = in_numpy(name, "auto"), solve(build(name, put))
    assert type(found.covariance()) is np.ndarray
    assert_allclose(found.covariance(), expected.covariance(), atol=1e-8)
    assert_allclose(found.log_z_correction(), expected.log_z_correction(), atol=1e-8)
    new = [np.random.default_rng(0).standard_normal((3, len(found.mean)))]
    if isinstance(found.model, KernelModel):
        new = [np.asarray(found.model.kernel_matrix)[:3], np.ones(3)]
    assert_allclose(found.predict(*map(put, new)), expected.predict(*new), atol=1e-8)
    if found.model.likelihood is not None:
        assert_same(found.loo, expected.loo, ("mean", "variance", "elpd"))


@pytest.mark.parametrize("shape", [None, (20, 8), (5, 8)])
def test_restarts_and_enumeration_take_a_copy(shape, put):
    def model(move):
        rng = np.random.default_rng(2)
        return classes(rng, move, shape, priors.Ising()) if shape else spins(rng, move, 8)

    plain, placed = model(np.asarray), model(put)
    assert_same(exact(placed), exact(plain))
    assert_same(solve_states(placed, seed=0), solve_states(plain, seed=0))
    assert str(solve(placed).diagnose()) == str(solve(plain).diagnose())
    if shape:
        assert_same(*(solve(m).refit_loo([0, 1]) for m in (placed, plain)), ("mean", "variance"))
    else:
        assert_same(solve(placed, "bethe"), solve(plain, "bethe"))


@pytest.mark.parametrize("stacked", ["couplings", "fields"])
def test_batches(stacked, put):
    rng = np.random.default_rng(3)
    arrays = {"couplings": symmetric(rng, 6, 0.5), "fields": rng.standard_normal(6)}
    arrays[stacked] = np.stack([arrays[stacked], arrays[stacked] / 2])
    placed = {name: put(array) for name, array in arrays.items()}
    assert_same(*(solve_batch(Model(priors.Ising(), **given)) for given in (placed, arrays)))


def test_a_batch_that_shares_a_design(put):
    design, labels = labelled(np.random.default_rng(3), 12, 4)
    targets = np.stack([labels, -labels])
    assert_same(*(solve_batch(probit(move(design), move(targets))) for move in (put, np.asarray)))


@settings(max_examples=10, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(seed=st.integers(0, 1000), positive=st.integers(0, 5), negative=st.integers(1, 4))
def test_signed_factor_inverts_and_sees_a_wrong_signature(put, seed, positive, negative):
    rng, size = np.random.default_rng(seed), positive + negative
    matrix = symmetric(rng, size, 0.5)
    diagonal = np.repeat([4.0, -4.0], [positive, negative])
    placed = as_matrix(put(np.tril(matrix)))
    factor, inverse = (
        placed.factorise(diagonal, positive),
        np.linalg.inv(matrix + np.diag(diagonal)),
    )
    assert_allclose(factor.inverse(), inverse, atol=1e-13)
    assert_allclose(factor.reaction, 1 / np.diag(inverse) - diagonal, atol=1e-12)
    assert placed.factorise(diagonal, positive + 1) is None
    assert np.array_equal(placed, np.tril(matrix))


def test_float32_is_solved_in_float64_and_its_rounding_is_forgiven(put):
    couplings = symmetric(np.random.default_rng(4), 12, 0.5).astype(np.float32)
    couplings[0, 1] = np.nextafter(couplings[0, 1], np.float32(1))
    models = (Model(priors.Ising(), couplings=J, fields=0.2) for J in (put(couplings), couplings))
    assert_same(*map(solve, models))


def test_a_numpy_partner_joins_the_device_and_a_sparse_one_is_refused(put):
    couplings = symmetric(np.random.default_rng(0), 20, 0.2)
    placed, plain = (
        classes(np.random.default_rng(5), move, couplings=couplings) for move in (put, np.asarray)
    )
    assert placed.couplings.library == placed.design.library
    assert_same(solve(placed), solve(plain))
    assert_same(
        solve(classes(np.random.default_rng(5), put, couplings=placed.couplings)), solve(plain)
    )
    with pytest.raises(ValueError, match="couplings must be one dense matrix"):
        classes(np.random.default_rng(5), put, couplings=csr_array(couplings))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, np.nan], [0, 0]], "couplings has NaN at row 0, column 1"),
        ([[0, 0], [-np.inf, 0]], "couplings has an infinite value at row 1, column 0"),
        ([[0, 1], [0, 0]], "couplings must be symmetric"),
        ([[0, 1j], [1j, 0]], "couplings .* complex"),
        ([[0, 1, 2], [1, 0, 2]], "couplings must be square"),
        ([[]], "couplings must be a matrix"),
        ([0, 1], "couplings must be a matrix"),
        ([[0, 2], [2, 0]], "cannot be normalised"),
    ],
)
def test_bad_couplings_are_refused_by_name(matrix, message, put):
    with pytest.raises(ValueError, match=message):
        Model(priors.Gaussian(), couplings=put(np.array(matrix)))


def test_an_indefinite_kernel_is_refused(put):
    with pytest.raises(ValueError, match="kernel_matrix is indefinite"):
        KernelModel(put(np.array([[1.0, 2], [2, 1]])), targets=[1, 1], likelihood=NOISY)


def test_tensors_with_gradients_are_read_and_left_alone(torch):
    given = []

    def tracked(array):
        given.append((torch.tensor(array.astype(float), requires_grad=True), array))
        return given[-1][0]

    found = solve(build("both", tracked))
    assert_same(found, solve(build("both", np.asarray)))
    assert all(np.array_equal(tensor.detach(), array) for tensor, array in given)
    assert_allclose(pickle.loads(pickle.dumps(found)).covariance(), found.covariance())


def test_what_a_library_cannot_do_is_refused(torch, cupy, monkeypatch):
    with pytest.raises(ValueError, match="one library"):
        classes(np.random.default_rng(0), cupy.asarray, couplings=torch.zeros(20, 20))
    elsewhere = cupy.asarray(np.eye(2))
    monkeypatch.setattr(cupy.cuda, "Device", lambda: SimpleNamespace(id=1))
    for matrix, message in [
        (torch.eye(2).to_sparse(), "sparse tensor"),
        (torch.empty(2, 2, device="meta"), "float64"),
        (elsewhere, "current device"),
    ]:
        with pytest.raises(ValueError, match=f"couplings .* {message}"):
            Model(priors.Ising(), couplings=matrix)


def test_neither_library_is_imported_unasked():
    code = "import sys, adatap; sys.exit(bool({'torch', 'cupy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
