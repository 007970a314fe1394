import json
import sys
from pathlib import Path

import pytest

from support.running import ROOT, run

pytestmark = pytest.mark.slow

ON_THE_HOST = {"PYTHONPATH": f"{ROOT}/examples:{ROOT}/tests/python", "CUDA_VISIBLE_DEVICES": ""}


def test_the_serve_example_answers_64_clients_rightly_under_a_memory_limit():
    benchmark = ROOT / "benchmarks/serving/run.py"
    options = ["--requests", 128, "--only", "brim", "--json"]
    done = run(sys.executable, benchmark, *options, env=ON_THE_HOST)
    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["requests"], result["wrong or lost"], result["out of memory"]) == (128, 0, 0)
    assert result["most of the longest"] > 1
    assert 0.25 < result["their cost/budget"] <= 1
    assert result["most of any"] > result["safe size"]


def test_the_data_stage_matches_one_process_though_a_worker_is_killed(tmp_path):
    script = Path(__file__).with_name("two_workers.py")
    result = json.loads(
        run(sys.executable, script, tmp_path, env=ON_THE_HOST).stdout.splitlines()[-1]
    )
    assert result["killed"]
    assert result["ids"] == result["halves"] == list(range(192))
    assert result["dtype"] == "float32"
    assert result["error"] < 1e-5 < 1e-3 < result["nearest"]  # so no two could have been swapped
    small, large = result["largest"]  # MiB, against a quarter of 200 and of 800
    assert 16 <= small <= 55 < large <= 205
    assert result["rows"][4:] == [
        [4, [], None],
        [5, None, "five"],
        [6, [4, 5], None],
        [7, [4, 5, 6], None],
    ]
