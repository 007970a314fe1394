"""One build from a git URL, installed and used far from the checkout."""

import json
import os
import shutil
import sys

import pytest

from support.running import ROOT, run

HELD_AT_EXIT = """
import brim, threading, time
threading.Thread(target=lambda held: time.sleep(60), args=[brim.Governor()], daemon=True).start()
"""


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_a_wheel_built_from_git_works_alone(tmp_path):
    prefix = tmp_path / "a prefix"
    run(sys.executable, "-m", "venv", prefix)
    brim, python = prefix / "bin/brim", prefix / "bin/python"
    # The build needs no checking for speed, and takes half as long unoptimised.
    settings = "--config-settings=cmake.build-type=None"
    run(python, "-m", "pip", "wheel", settings, "--no-deps", f"git+file://{ROOT}", cwd=tmp_path)
    run(python, "-m", "pip", "install", *tmp_path.glob("brim-*.whl"))

    assert brim.read_bytes().startswith(b"\x7fELF")
    assert json.loads(run(brim, "--json", cwd=tmp_path).stdout)["host"]["memory_total"] > 0
    program = "import brim; print(brim.__file__, brim.map(list, [1, 2]))"
    assert run(python, "-c", program, cwd=tmp_path).stdout.startswith(str(prefix))

    assert run(python, "-c", HELD_AT_EXIT, cwd=tmp_path).stderr == ""

    run(brim, "record", "-o", "run.brim", "--", "true", cwd=tmp_path)
    picture = run(brim, "report", "run.brim", "-o", "run.png", cwd=tmp_path, status=1)
    assert "pip install" in picture.stderr
    inside = run(brim, "simulate", "--gpu", "l4", "--", brim, "--json", cwd=tmp_path, status=None)
    assert "L4" in json.loads(inside.stdout)["devices"][0]["name"]

    shutil.copytree(ROOT / "examples/cpp", tmp_path / "example")
    activated = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    configure = run("cmake", "-S", "example", "-B", "built", cwd=tmp_path, env=activated)
    assert str(prefix) in (tmp_path / "built/CMakeCache.txt").read_text(), configure.stdout
    run("cmake", "--build", "built", cwd=tmp_path)
    assert "budget for a batch" in run(tmp_path / "built/example").stdout
