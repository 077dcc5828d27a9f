"""The disk cache of compiled kernels."""

import os
import shutil
import sys

from helpers.projects import run_command

KERNEL_SOURCE = """
from example.callee import get_factor
from patternbench.kernels import jit

@jit.compile_kernel
def scale_value(value):
    return get_factor() * value
"""
CALLEE_TEMPLATE = """
from patternbench.kernels import jit

@jit.compile_inline
def get_factor():
    return {factor}
"""


def test_the_cache_is_outside_the_package_and_is_keyed_by_the_source_of_callees(tmp_path):
    package = tmp_path / "original/example"
    package.mkdir(parents=True)
    (package / "kernel.py").write_text(KERNEL_SOURCE, "utf-8")
    (package / "callee.py").write_text(CALLEE_TEMPLATE.format(factor=2), "utf-8")
    package_files = set(package.rglob("*"))
    environment = os.environ | {"PATTERNBENCH_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run_kernel(directory):
        """Return the kernel's result in a new process, and whether it was compiled."""
        script = "from example.kernel import scale_value; print(scale_value(10))"
        output = run_command(sys.executable, "-c", script, cwd=directory, env=environment)
        return int(output.split()[0]), "Compiling" in output

    assert run_kernel(package.parent) == (20, True)
    assert set(package.rglob("*")) == package_files

    # numba's cache would miss here, because the path differs.
    copied_package = shutil.copytree(package, tmp_path / "copy/example")
    assert run_kernel(copied_package.parent) == (20, False)

    # numba's cache would return stale code here, because kernel.py is unchanged.
    (package / "callee.py").write_text(CALLEE_TEMPLATE.format(factor=3), "utf-8")
    assert run_kernel(package.parent) == (30, True)
