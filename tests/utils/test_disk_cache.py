import pytest

from patternbench.utils.disk_cache import open_embedding_cache


def test_an_unwritable_cache_directory_names_the_variables_to_set(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PATTERNBENCH_CACHE", str(tmp_path / "file"))
    monkeypatch.setenv("PATTERNBENCH_EMBEDDING_CACHE_MB", "1")
    with (
        pytest.raises(OSError, match=r"PATTERNBENCH_CACHE .* PATTERNBENCH_EMBEDDING_CACHE_MB=0"),
        open_embedding_cache(),
    ):
        pass
