"""The CPUs and memory that this process may use, including the limits of its container.

joblib and Dask each read the limits of one cgroup, so they miss those of an ancestor, such as a systemd slice
or a Slurm job. They are also too slow to import in every command.
"""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
"""The environment variables that OpenMP, BLAS and OpenCV read on import."""

_PROCESS_DIRECTORY = Path("/proc/self")
_MEMORY_FILES = (  # limit, usage, and the key in memory.stat of the reclaimable page cache
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.high", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),  # cgroup v1
)


def get_thread_count() -> int:
    """Return ``OMP_NUM_THREADS``, which joblib and the tuner set in their workers, or else `count_cpus`."""
    value = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(value) if value.isdecimal() and int(value) > 0 else count_cpus()


def limit_library_threads() -> None:
    """Apply `get_thread_count` to BLAS and OpenCV, here and in subprocesses. Call it before they are imported."""
    thread_count = get_thread_count()
    if thread_count < (os.process_cpu_count() or 1):
        for name in THREAD_LIMIT_VARIABLES:
            os.environ.setdefault(name, str(thread_count))


def count_cpus() -> int:
    """Return the smaller of the CPU affinity count and the cgroup CPU quota, rounded up."""
    return math.ceil(min(os.process_cpu_count() or 1, _read_cpu_quota()))


def read_available_memory() -> int:
    """Return the bytes that can be allocated without swapping or exceeding a cgroup memory limit."""
    import psutil

    available_bytes = psutil.virtual_memory().available
    for directory in _list_cgroup_directories("memory"):
        for limit_name, usage_name, cache_key in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version, or the limit "max"
                free_bytes = int((directory / limit_name).read_text())
                with suppress(OSError):
                    free_bytes -= int((directory / usage_name).read_text())
                    statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                    free_bytes += int(statistics.get(cache_key, 0))
                available_bytes = min(available_bytes, free_bytes)
    return max(0, available_bytes)


@cache
def _read_cpu_quota() -> float:
    """Return the smallest quota, in CPUs, of this process's cgroup and its ancestors, or infinity."""
    cpu_quota = math.inf
    for directory in _list_cgroup_directories("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2 and v1
            with suppress(OSError, ValueError):  # the other cgroup version, or the quota "max"
                quota, period = (int(field) for name in names for field in (directory / name).read_text().split())
                if quota > 0 and period > 0:
                    cpu_quota = min(cpu_quota, quota / period)
    return cpu_quota


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the directories of this process's cgroup for ``controller`` and of its visible ancestors."""
    directories: list[Path] = []
    with suppress(OSError, ValueError):  # not Linux
        paths_by_type = {}
        for line in os.fsdecode((_PROCESS_DIRECTORY / "cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                paths_by_type["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
        for line in os.fsdecode((_PROCESS_DIRECTORY / "mountinfo").read_bytes()).splitlines():
            _, _, _, mount_root, mount_point, *_, filesystem_type, _, options = line.split(" ")
            cgroup = paths_by_type.get(filesystem_type)
            if cgroup and (filesystem_type == "cgroup2" or controller in options.split(",")):
                # A container without a cgroup namespace has its own cgroup, not "/", as mount_root.
                relative = cgroup.relative_to(mount_root) if cgroup.is_relative_to(mount_root) else PurePosixPath()
                directories += [Path(mount_point, ancestor) for ancestor in (relative, *relative.parents)]
    return directories
