import sys

import pytest

from support.manual import program
from support.running import ROOT, run

AROUND = """
from support.local_ray import local_ray

class Embed:
    def __call__(self, batch):
        return {**batch, "vector": [[len(text), text.count("é")] for text in batch["text"]]}

with local_ray(num_cpus=2, num_gpus=1):  # To Ray, a GPU is only a count.
    import ray

    rows = [{"text": "é" * n + "!"} for n in range(20)]
    dataset = ray.data.from_items(rows, override_num_blocks=1)
    exec(PAGE)
    print([list(map(int, row["vector"])) for row in vectors.take_all()])
"""


@pytest.mark.slow
def test_the_stage_gives_a_vector_for_each_row_in_order():
    code = f"PAGE = {program('ray')!r}\n{AROUND}"
    env = {"PYTHONPATH": f"{ROOT}/tests/python", "CUDA_VISIBLE_DEVICES": "0"}
    done = run(sys.executable, "-c", code, env=env)
    assert done.stdout.splitlines()[-1] == str([[n + 1, n] for n in range(20)])
