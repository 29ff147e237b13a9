"""A cache of compiled code that is damaged, or cannot be written."""

import importlib.util
import os
import subprocess
import sys

import numba
import pytest
from harness import isolated

from orchestrator.support.numba_cache import guard_numba_cache

KERNEL = """
import numba
@numba.njit(cache=True)
def twice(x):
    return 2 * x
"""
HARMS = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "altered": lambda content: content[:-100] + bytes([content[-100] ^ 1]) + content[-99:],
}


def is_read_from_cache(path):
    spec = importlib.util.spec_from_file_location("kernel", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "kernel", module)
        assert module.twice(21) == 42
    return bool(module.twice.stats.cache_hits)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_rebuilt_once(tmp_path, monkeypatch, suffix, harm):
    guard_numba_cache()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (source := tmp_path / "kernel.py").write_text(KERNEL)
    assert [is_read_from_cache(source), is_read_from_cache(source)] == [False, True]
    (stored,) = tmp_path.rglob(f"*.{suffix}")
    stored.write_bytes(HARMS[harm](stored.read_bytes()))
    assert [is_read_from_cache(source), is_read_from_cache(source)] == [False, True]


def test_the_command_guards_any_cached_function_and_needs_no_folder_to_write_to(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    script = """if True:
        from orchestrator.cli import main
        main(["--help"])
        import kernel
        assert kernel.twice(21) == 42
    """
    command = [sys.executable, "-c", script]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    mount = isolated('mount --bind . . && mount -o remount,ro,bind "$PWD" && cd "$PWD"')
    subprocess.run([*mount, *command], cwd=tmp_path, env=environment, check=True)
    assert index.read_bytes() == b""
