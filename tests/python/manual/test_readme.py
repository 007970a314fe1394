import pytest

from support import manual
from support.running import python

BEFORE = """
from sentence_transformers import SentenceTransformer

import brim

texts = ["brim " * count for count in range(40, 0, -3)]
"""
AFTER = """
assert abs(vectors[3] - model.encode(texts[3])).max() < 1e-4
"""


@pytest.mark.slow
def test_the_first_example_embeds_records_and_plots(tmp_path):
    done = python(BEFORE + manual.program("README") + AFTER, cwd=tmp_path)
    assert "encode" in done.stdout
    assert (tmp_path / "embed.png").read_bytes().startswith(b"\x89PNG")
