import pytest

import brim as package
from support.running import brim


def test_the_command_and_the_package_are_one_version():
    assert brim("--version").stdout == f"brim {package.__version__}\n"


def test_an_unknown_subcommand_is_misuse_and_points_to_the_help():
    done = brim("frobnicate", status=2)
    assert "frobnicate" in done.stderr
    assert "brim --help" in done.stderr


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("reprot run.brim", "no subcommand reprot. Did you mean report?"),
        ("simulate --gpus l4 -- true", "no option --gpus. Did you mean --gpu?"),
        ("record --intervall=1s -- true", "no option --intervall. Did you mean --interval?"),
        ("--jsno", "no option --jsno. Did you mean --json?"),
        ("top --everything", "no option --everything.\n"),
        ("simulate -- python train.py --gpus 2", "--gpu is required"),
    ],
)
def test_a_misspelling_is_named_with_what_was_probably_meant(typed, words):
    assert words in brim(*typed.split(), status=2).stderr
