import collections
import contextlib
import gc
import os

# Several test processes may share one GPU, and a pool would keep what a large test took.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")
# They share the cores too, and a BLAS thread spins while it waits.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("JAXOPS_BACKEND", None)

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxops import BackendUnavailableError
from jaxops._core import backends, extension
from tests import emulator, t4
from tests.runner import OPTIMIZED, Runner

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
# Lowering would record pytest's whole stack for each operation.
jax.config.update("jax_traceback_in_locations_limit", 0)

# On the CPU, nearly every program here takes far longer to compile than to run.
QUICK_TO_COMPILE = ["--xla_cpu_parallel_codegen_split_count=1"]
if jax.__version_info__ < (0, 11):
    QUICK_TO_COMPILE.append("--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join([*QUICK_TO_COMPILE, os.environ.get("XLA_FLAGS", "")])

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# Interpreted, these spend minutes compiling. tests/pallas covers the same paths of the kernels.
SLOW_TO_INTERPRET = {
    "test_a_narrow_gradient_does_not_stall",
    "test_blocks_move_bits",
    "test_crops_and_their_adjoints",
    "test_derivatives_to_second_order",
    "test_every_method_with_the_defaults",
    "test_forward_and_gradient",
    "test_jit_vmap_and_grad",
    "test_nested_vmap_and_its_gradient",
    "test_node_case",
    "test_one_call_of_pytorch",
    "test_poison_reaches_only_its_taps",
    "test_random_shapes",
    "test_random_shapes_and_their_adjoints",
    "test_samples",
    "test_sums_are_rounded_once",
    "test_thumbnails_of_narrow_types",
    "test_huge_logits_keep_their_probabilities",
    "test_jvp_is_the_transpose_of_the_gradient",
    "test_loss_gradient_and_argmax",
    "test_a_gradient_penalty",
    "test_a_narrow_gradient_is_rounded_once",
    "test_a_nan_reaches_only_what_it_touches",
    "test_axes_of_one_and_two_pixels",
    "test_coordinates_in_pixels",
    "test_coordinates_that_are_not_finite_or_huge",
    "test_gradient_errors_are_no_larger_than_pytorchs",
}


def pytest_configure(config):
    # On a GPU without the extension, it would fail whichever test came first.
    config.addinivalue_line("filterwarnings", "ignore:jaxops is using its slower")


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail the tests that need a GPU, not skip them"
    )
    parser.addoption(
        "--exhaustive", action="store_true", help="run all XLA and Pallas cases without a GPU too"
    )
    parser.addoption("--t4", action="store_true", help="run the kernels' tests with a T4's limits")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--t4"):
        config.hook.pytest_deselected(items=[item for item in items if not t4.applies_to(item)])
        items[:] = filter(t4.applies_to, items)


def pytest_itemcollected(item):
    """Lets `-k 'not emulated'` leave out every test that would build the emulator."""
    if "emulated" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("emulated")


def values_of(item):
    """The test's value, or row of values, from each `parametrize`."""
    groups = (mark.args[0] for mark in item.iter_markers("parametrize"))
    groups = ([names] if isinstance(names, str) else names for names in groups)
    return [repr({name: item.callspec.params[name] for name in names}) for names in groups]


def beyond_a_sample(items):
    """Those that remain once every value has been taken, each about as often as the others."""
    left, uses = {item: values_of(item) for item in items}, collections.Counter()
    while wanted := [item for item in left if not all(uses[value] for value in left[item])]:
        uses.update(left.pop(min(wanted, key=lambda item: sum(uses[v] for v in left[item]))))
    return left


def skip_what_is_slow_to_compile(items):
    sampled = collections.defaultdict(list)
    skip = pytest.mark.skip("slow to compile: it runs on a GPU, or with --exhaustive")
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        backend = "pallas" if "pallas" in item.fixturenames else params.get("run")
        if backend == "pallas" and item.originalname in SLOW_TO_INTERPRET:
            item.add_marker(skip)
        elif backend in ("xla", "pallas") and item.get_closest_marker("sampled"):
            sampled[item.function, backend].append(item)
    for cases in sampled.values():
        for item in beyond_a_sample(cases):
            item.add_marker(skip)


def pytest_collection_finish(session):
    on_cpu = jax.default_backend() == "cpu"
    jax.config.update("jax_disable_most_optimizations", on_cpu)
    if on_cpu and not session.config.getoption("--exhaustive"):
        skip_what_is_slow_to_compile(session.items)
    # Tracing makes many objects that live briefly, and each collection would visit every module.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def cuda(request):
    """The kernels on a real GPU."""
    reason = extension.obstacle() if jax.default_backend() == "gpu" else "JAX sees no GPU"
    if reason:
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(reason)
    with t4.on_the_gpu() if request.config.getoption("--t4") else contextlib.nullcontext():
        yield Runner("cuda")


@pytest.fixture
def emulated(request, monkeypatch):
    """The same handlers and kernels, compiled for the CPU."""
    if not emulator.find_nvcc():
        pytest.skip("the emulator needs the CUDA toolkit's headers")
    emulator.load()
    monkeypatch.setattr(extension, "module", emulator.load)
    monkeypatch.setattr(backends, "backend_for", lambda requested, on_cuda: requested)
    limits = t4.emulated() if request.config.getoption("--t4") else contextlib.nullcontext()
    # The default device is in the key of JAX's caches, so other tests find none of these programs.
    with limits, jax.default_device(jax.devices("cpu")[0]):
        yield Runner("cuda", emulated=True)


@pytest.fixture
def pallas(request):
    """Compiled on a GPU, and interpreted without one."""
    if request.config.getoption("--require-gpu") and jax.default_backend() != "gpu":
        pytest.fail("JAX sees no GPU")
    return Runner("pallas")


@pytest.fixture
def xla(request):
    return Runner("xla", OPTIMIZED if request.node.get_closest_marker("optimized") else None)


@pytest.fixture(params=["emulated", "cuda"])
def kernels(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["xla", "pallas", "emulated", "cuda"])
def run(request):
    return request.getfixturevalue(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """On Pallas, a test marked `pallas_declines` passes only if it is declined for that reason."""
    declines = pyfuncitem.get_closest_marker("pallas_declines")
    if not declines or pyfuncitem.funcargs["run"].backend != "pallas":
        return (yield)
    (reason,) = declines.args
    with pytest.raises(BackendUnavailableError, match=f"^backend='pallas' cannot run: .*{reason}"):
        yield
    return True
