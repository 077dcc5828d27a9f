"""CPU and memory limits, read from a mock of /proc/self and the cgroup file systems."""

import os
from types import SimpleNamespace

import pytest

from patternbench.utils import resources

GB = 2**30


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    """Simulate a host with 64 CPUs and 100 GB available. Return a function that writes its cgroup files."""
    monkeypatch.setattr(resources, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GB))

    def write_files(version, cgroup_path, files, mount_root="/"):
        controllers, filesystem = ("", "cgroup2") if version == 2 else ("cpu,cpuacct,memory", "cgroup")
        files = {f"mount/{name}": content for name, content in files.items()} | {
            "cgroup": f"3:cpuset:/other\n0:{controllers}:{cgroup_path}",
            "mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"2 1 0:2 {mount_root} {tmp_path / 'mount'} rw shared:4 - {filesystem} cgroup rw,{controllers}",
        }
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    resources._read_cpu_quota.cache_clear()
    yield write_files
    resources._read_cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("version", "cgroup_path", "files", "expected"),
    [
        (2, "/", {"cpu.max": "200000 100000"}, 2),
        (2, "/", {"cpu.max": "150000 100000"}, 2),
        (2, "/", {"cpu.max": "10000 100000"}, 1),
        (2, "/", {"cpu.max": "max 100000"}, 64),
        (2, "/", {"cpu.max": "9900000 100000"}, 64),
        (2, "/", {"cpu.max": ""}, 64),
        (2, "/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        (2, "/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000"}, 4),
        (1, "/", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, 64),
        (1, "/a/b", {"a/cpu.cfs_quota_us": 125000, "a/cpu.cfs_period_us": 50000}, 3),
    ],
)
def test_the_thread_count_is_the_smallest_quota_rounded_up(mock_cgroups, version, cgroup_path, files, expected):
    mock_cgroups(version, cgroup_path, files)
    assert resources.get_thread_count() == expected


def test_the_cgroup_path_is_relative_to_the_mount_root(mock_cgroups):
    files = {"job/cpu.cfs_quota_us": 200000, "job/cpu.cfs_period_us": 100000}
    mock_cgroups(1, "/docker/id/job", files, mount_root="/docker/id")
    assert resources.count_cpus() == 2


def test_a_system_without_cgroups_has_the_limits_of_the_host(mock_cgroups):
    assert (resources.count_cpus(), resources.read_available_memory()) == (64, 100 * GB)
    resources.limit_library_threads()
    assert os.environ.keys().isdisjoint(resources.THREAD_LIMIT_VARIABLES)


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("4,2", 4), ("", 64), ("0", 64), ("all", 64)])
def test_a_valid_omp_num_threads_overrides_the_cpu_count(mock_cgroups, value, expected):
    os.environ["OMP_NUM_THREADS"] = value
    assert resources.get_thread_count() == expected


def test_a_quota_limits_the_libraries_that_have_no_explicit_limit(mock_cgroups):
    mock_cgroups(2, "/", {"cpu.max": "200000 100000"})
    os.environ["MKL_NUM_THREADS"] = "5"
    resources.limit_library_threads()
    limits = {name: os.environ[name] for name in resources.THREAD_LIMIT_VARIABLES}
    assert limits == dict.fromkeys(resources.THREAD_LIMIT_VARIABLES, "2") | {"MKL_NUM_THREADS": "5"}


@pytest.mark.parametrize(
    ("version", "files", "expected"),
    [
        (2, {"a/memory.max": "max", "a/memory.current": GB}, 100 * GB),
        (2, {"memory.max": 8 * GB, "memory.current": 3 * GB, "memory.stat": f"anon 1\ninactive_file {GB}"}, 6 * GB),
        (2, {"a/memory.high": GB, "a/memory.current": 2 * GB}, 0),
        (1, {"a/memory.limit_in_bytes": 4 * GB, "a/memory.usage_in_bytes": GB}, 3 * GB),
    ],
)
def test_available_memory_is_the_limit_minus_the_unreclaimable_usage(mock_cgroups, version, files, expected):
    mock_cgroups(version, "/a", files)
    assert resources.read_available_memory() == expected
