from support import manual
from support.running import python


def test_the_examples_run_in_order(tmp_path):
    done = python(manual.program("batching"), cwd=tmp_path)
    assert "budget for a batch" in done.stdout
    assert (tmp_path / "profile.json").exists()
