import os
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from helpers import launcher
from helpers.projects import Project

collect_ignore = ["helpers"]  # --doctest-modules would import them

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Stages run `python`, and bytecode must be written for the tests to show that it dirties nothing.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ |= {f"GIT_{role}_NAME": "Tests" for role in ("AUTHOR", "COMMITTER")}
os.environ |= {f"GIT_{role}_EMAIL": "tests@example.invalid" for role in ("AUTHOR", "COMMITTER")}
os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
if os.environ.get("PATTERNBENCH_DATA"):
    os.environ["PATTERNBENCH_DATA"] = str(Path(os.environ["PATTERNBENCH_DATA"]).resolve())
# Tests download nothing. They find pretrained weights only through the `hub_weights` fixture.
_HUB_CACHE = os.environ.setdefault("PATTERNBENCH_TEST_HUB_CACHE", os.environ.get("HF_HUB_CACHE", ""))
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull, "PATTERNBENCH_EMBEDDING_CACHE_MB": "0"}
# Idle BLAS threads spin, on cores that other tests need. This takes effect only before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell starts background jobs with SIGINT ignored, which subprocesses would inherit.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def subprocess_environment(tmp_path_factory):
    os.environ["DVC_SITE_CACHE_DIR"] = str(tmp_path_factory.mktemp("dvc_site_cache"))
    launcher.enable_fork_server()


@pytest.fixture(scope="session")
def require_dataset():
    """A function that returns a public data set's directory, or skips the test if it is missing."""

    def get_directory(name):
        path = Path(os.environ.get("PATTERNBENCH_DATA", ""), name)
        if not (os.environ.get("PATTERNBENCH_DATA") and path.is_dir()):
            pytest.skip(f"needs '{name}' in the directory PATTERNBENCH_DATA")
        return path

    return get_directory


@pytest.fixture
def hub_weights(monkeypatch):
    """Expose the user's downloaded backbones, or skip the test if one is missing."""
    from huggingface_hub import constants

    from patternbench.preprocessing.embed.backbones import HUB_BACKBONES, WeightsUnavailableError

    directory = _HUB_CACHE or constants.default_cache_path
    monkeypatch.setattr(constants, "HF_HUB_CACHE", directory)
    monkeypatch.setenv("HF_HUB_CACHE", directory)
    try:
        return {name: backbone.fetch_weights() for name, backbone in HUB_BACKBONES.items()}
    except WeightsUnavailableError:
        pytest.skip("needs the pretrained weights: run 'make weights'")


@pytest.fixture(scope="session")
def mnist(require_dataset):
    from patternbench.datasets import public

    require_dataset("mnist")
    return public.parse_settings({"source": "mnist"}).create_dataset()


@pytest.fixture(scope="session")
def digits():
    from patternbench.datasets import public

    return public.parse_settings({"source": "digits"}).create_dataset()


@pytest.fixture(scope="session")
def shapes():
    from patternbench.datasets import synthetic

    return synthetic.parse_settings({"source": "shapes", "train_per_class": 10, "test_per_class": 5}).create_dataset()


@pytest.fixture(scope="session")
def reproduced_project(tmp_path_factory):
    """A small project, reproduced once for all xdist workers and committed. Tests must not change it."""
    shared_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared_directory = shared_directory.parent
    template = shared_directory / "project_template"
    with FileLock(shared_directory / "project_template.lock"):
        if not template.exists():
            Project.create_small(tmp_path_factory.mktemp("template") / "project").root.rename(template)
    # Each worker has a copy, because even read-only commands write to .dvc/tmp.
    return Project(template).copy(tmp_path_factory.mktemp("reproduced_project") / "project")


@pytest.fixture
def project(reproduced_project, tmp_path):
    return reproduced_project.copy(tmp_path / "project")
