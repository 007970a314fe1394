"""What each entry point makes of arguments that are wrong, empty or unusual."""

from math import inf, nan

import pytest

import brim
from support import running
from support.recordings import report

REFUSED = [
    (lambda run: brim.record(5), TypeError, "path must be"),
    (lambda run: brim.record(""), ValueError, "path must be"),
    (lambda run: brim.record("a\nb.brim"), ValueError, "line break"),
    (lambda run: brim.record("run.CSV"), ValueError, "name for a report"),
    (lambda run: brim.record(interval="1s"), TypeError, "interval must be"),
    (lambda run: brim.record(interval=0), ValueError, "from 1ms to 1h"),
    (lambda run: brim.record(interval=-1), ValueError, "from 1ms to 1h"),
    (lambda run: brim.record(interval=nan), ValueError, "from 1ms to 1h"),
    (lambda run: brim.record(devices=1.5), TypeError, "must be"),
    (lambda run: brim.record(devices=[""]), ValueError, "not a device"),
    (lambda run: brim.mark(1), TypeError, "needs a name"),
    (lambda run: brim.phase(print), TypeError, "needs a name"),
    (lambda run: brim.phase("train")(None), TypeError, "must be a function"),
    (lambda run: brim.read(None), TypeError, "path must be"),
    (lambda run: brim.read("absent é.brim"), brim.Error, "absent é.brim: No such file"),
    (lambda run: brim.read("."), brim.Error, "directory"),
    (lambda run: brim.read(run, columns=[1]), TypeError, "columns must be"),
    (lambda run: brim.read(run, columns=3), TypeError, "columns must be"),
    (lambda run: brim.read(run, since="5m"), TypeError, "since must be"),
    (lambda run: brim.read(run, until=nan), ValueError, "not NaN"),
    (lambda run: brim.read(run, since=inf), brim.Error, "lasts 8.0s"),
    (lambda run: brim.read(run, since=3, until=2), brim.Error, "lasts 8.0s"),
    (lambda run: brim.read(run).export(None), TypeError, "path must be"),
    (lambda run: brim.read(run).export("run"), ValueError, "End its name"),
    (lambda run: brim.read(run).plot(""), ValueError, "path must be"),
    (lambda run: brim.read(run).plot("run.html"), ValueError, r"export\(\)"),
    (lambda run: brim.read(run).plot(title=1), TypeError, "title must be"),
    (lambda run: brim.read(run).plot(figsize=8), TypeError, "figsize must be"),
    (lambda run: brim.read(run).plot(figsize=("a", "b")), TypeError, "figsize must be"),
    (lambda run: brim.read(run).plot(figsize=(0, 4)), ValueError, "above 0"),
    (lambda run: brim.read(run).plot(figsize=(8, nan)), ValueError, "above 0"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED)
def test_a_wrong_argument_is_named_and_leaves_no_file(run, monkeypatch, call, error, message):
    monkeypatch.chdir(run.parent)
    with pytest.raises(error, match=message):
        call(run)
    assert list(run.parent.iterdir()) == [run]


def test_a_temporary_recording_needs_a_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(brim.Error, match="TMPDIR"):
        brim.record()


@pytest.mark.parametrize("name", ["année 1/é run", "latin \udce9"])
def test_an_empty_run_goes_everywhere_under_an_awkward_name(tmp_path, name):
    with brim.record(tmp_path / f"{name}.brim", devices=[]) as run:
        running.brim("mark", "")
    assert [phase["name"] for phase in report(run.path)["phases"]] == [""]
    assert len(brim.read(bytes(run.path)).to_pandas()) >= 1
    for suffix in ".csv", ".json", ".parquet", ".html", ".png":
        run.export(run.path.with_suffix(suffix))
        assert run.path.with_suffix(suffix).stat().st_size > 100
