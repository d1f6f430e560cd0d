import gc
import os

# Several test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# They share the cores too, and a BLAS thread spins while it waits.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("JAXOPS_BACKEND", None)

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxops import BackendUnavailableError
from jaxops._core import backends, extension
from tests import emulator
from tests.runner import OPTIMIZED, Runner

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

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
    "test_crops_and_their_adjoints",
    "test_derivatives_to_second_order",
    "test_forward_and_gradient",
    "test_nested_vmap_and_its_gradient",
    "test_node_case",
    "test_one_call_of_pytorch",
    "test_poison_reaches_only_its_taps",
    "test_random_shapes_and_their_adjoints",
    "test_samples",
    "test_sums_are_rounded_once",
    "test_thumbnails_of_narrow_types",
    "test_huge_logits_keep_their_probabilities",
    "test_jvp_is_the_transpose_of_the_gradient",
    "test_loss_gradient_and_argmax",
}


def pytest_configure(config):
    # On a GPU without the extension, it would fail whichever test came first.
    config.addinivalue_line("filterwarnings", "ignore:jaxops is using its slower")


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail the tests that need a GPU, not skip them"
    )
    parser.addoption(
        "--interpret-all", action="store_true", help="run the slow Pallas tests without a GPU too"
    )


def pytest_itemcollected(item):
    """Lets `-k 'not emulated'` leave out every test that would build the emulator."""
    if "emulated" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("emulated")


def pytest_collection_finish():
    jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
    # Tracing makes many objects that live briefly, and each collection would visit every module.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def cuda(request):
    """The kernels on a real GPU."""
    reason = extension.UNAVAILABLE_REASON if jax.default_backend() == "gpu" else "JAX sees no GPU"
    if reason:
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(reason)
    return Runner("cuda")


@pytest.fixture
def emulated(monkeypatch):
    """The same handlers and kernels, compiled for the CPU."""
    if not emulator.find_nvcc():
        pytest.skip("the emulator needs the CUDA toolkit's headers")
    emulator.load()
    monkeypatch.setattr(extension, "module", emulator.load)
    monkeypatch.setattr(backends, "backend_for", lambda requested, on_cuda: requested)
    # The default device is in the key of JAX's caches, so other tests find none of these programs.
    with jax.default_device(jax.devices("cpu")[0]):
        yield Runner("cuda", emulated=True)


@pytest.fixture
def pallas(request):
    """Compiled on a GPU, and interpreted without one."""
    if request.config.getoption("--require-gpu") and jax.default_backend() != "gpu":
        pytest.fail("JAX sees no GPU")
    runner, slow = Runner("pallas"), request.node.originalname in SLOW_TO_INTERPRET
    if runner.interpreted and slow and not request.config.getoption("--interpret-all"):
        pytest.skip("slow to interpret: it runs on a GPU, or with --interpret-all")
    return runner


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
