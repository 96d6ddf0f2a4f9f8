import os
import subprocess
import sys

import pytest

PROGRAM = """\
from mcweather.core.compiled import compiled

@compiled()
def twice(number):
    return 2 * number

print(twice(21))
"""


@pytest.mark.parametrize("writable", [True, False])
def test_a_loop_is_cached_where_it_can_be_and_runs_either_way(tmp_path, writable):
    (tmp_path / "loop.py").write_text(PROGRAM)
    if not writable:
        # Permissions do not stop root, but a file in a folder's place does.
        (tmp_path / "__pycache__").touch()
        (tmp_path / "home").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment["HOME"] = str(tmp_path / "home")
    done = subprocess.run([sys.executable, tmp_path / "loop.py"], env=environment, capture_output=True, text=True)
    assert done.stdout == "42\n", done.stderr
    assert any(tmp_path.rglob("*.nbi")) == writable
