"""The code depends one way, as the table in docs/architecture.md says."""

import re

import pytest

from support.running import ROOT

FOUNDATIONS = {"units", "text", "system"}
TABLE = (ROOT / "docs/architecture.md").read_text()
USES = dict(re.findall(r"^\| `src/(\w+)/` \|.*\|(.*)\|$", TABLE, re.M))
LAYERS = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} - {"third_party"}


@pytest.mark.parametrize("layer", sorted(LAYERS))
def test_a_layer_includes_only_what_its_row_names(layer):
    named = set() if layer in FOUNDATIONS else set(re.findall(r"\w+", USES[layer]))
    text = "".join(file.read_text() for file in (ROOT / "src" / layer).rglob("*.[ch]pp"))
    included = set(re.findall(r'#include "(\w+)/', text)) & LAYERS
    assert included - FOUNDATIONS - {layer} == named
    assert all(list(USES).index(lower) < list(USES).index(layer) for lower in named)
