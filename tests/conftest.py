import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from tokenizers import Tokenizer

# Before anything imports JAX, TensorFlow or TFDS.
os.environ |= {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "2", "COLUMNS": "200"}
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# No storage client may look for a cloud metadata server, or ask Google what kind a bucket is.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}
# Most of the suite's time would go to optimizing programs that run only a few times.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
# Workers and the processes that tests start inherit this, and so compile each program once between them.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _compiled = tempfile.TemporaryDirectory()
    os.environ |= {"JAX_COMPILATION_CACHE_DIR": _compiled.name, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}

import octojax
from benchmarks.gpu import made_up_t5
from octojax.codecs.text import TextCodec
from octojax.recipes import RECIPES
from octojax.sim import ROBOTS
from octojax.sim.record import record
from octojax.sim.scene import OBJECTS, TARGETS
from octojax.sim.tasks import DIRECTIONS
from tests.support import QUICK, TOKENS

# PyTorch would import Triton, whose LLVM crashes in a process that has loaded Mesa's.
sys.modules["triton"] = None


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that start many processes")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.fixture(scope="session")
def renderer():
    """MuJoCo's, which needs EGL where there is no screen."""
    script = "import octojax.sim.adapters, mujoco; mujoco.GLContext(8, 8).make_current()"
    if subprocess.run([sys.executable, "-c", script], capture_output=True).returncode:
        pytest.skip("MuJoCo is not installed, or has no OpenGL: see docs/simulators.md")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory):
    os.environ["OCTOJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_hub_unless_marked(request, monkeypatch):
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("OCTOJAX_TEST_DATA")):
        pytest.skip("OCTOJAX_TEST_DATA does not name the folder of real files")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def bridge(real_data):
    return real_data / "rlds/bridge_dataset"


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """A small dataset by each built-in robot."""
    folder = tmp_path_factory.mktemp("recordings")
    return {robot: record(folder / robot, robot, episodes=24) for robot in ROBOTS}


@pytest.fixture
def gantry_copy(recordings, tmp_path):
    return Path(shutil.copytree(recordings["gantry"], tmp_path / "copy"))


@pytest.fixture(scope="session")
def run(recordings, tmp_path_factory):
    """A finished run on two robots."""
    data = [recordings["gantry"], recordings["scara"]]
    return octojax.train("octo-tiny", data, out=tmp_path_factory.mktemp("run"), overrides=QUICK)


@pytest.fixture(scope="session")
def chores(tmp_path_factory):
    """Recordings whose steps have subtasks."""
    folder = tmp_path_factory.mktemp("chores")
    return {robot: record(folder / robot, robot, 8, ["clear", "gather", "place"]) for robot in ROBOTS}


@pytest.fixture(scope="session")
def small_tokenizer(tmp_path_factory):
    """A folder with one that knows the built-in world's words, and has the special tokens of every backbone."""
    configs = [make() for make in RECIPES.values()]
    dialogues = [config.data.dialogue for config in configs if config.data.dialogue]
    forms = [text for one in dialogues for text in (*one.literals, one.end or "")]
    texts = [*OBJECTS, *TARGETS, *DIRECTIONS, "reach push put the on clear table everything", *forms]
    texts += [f"zz{number}" for number in range(TOKENS - TextCodec.of_words(texts).vocabulary)]
    tokenizer = Tokenizer.from_str(TextCodec.of_words(texts).definition)
    tokenizer.add_special_tokens(sorted({name for text in forms for name in re.findall("<[^>]*>", text)}))
    tokenizer.save(str((folder := tmp_path_factory.mktemp("tokenizer")) / "tokenizer.json"))
    return str(folder)


@pytest.fixture(scope="session")
def small_t5(tmp_path_factory):
    return made_up_t5(tmp_path_factory.mktemp("t5"), [*OBJECTS, *TARGETS, *DIRECTIONS, "reach push put the on"], 8)
