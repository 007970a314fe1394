"""What survives a kill, a full disk and damage."""

import json
import os
import random
import resource
import signal
import subprocess
import time

import pytest

import brim
from support import running
from support.recordings import HEADER, GiB, Writer, frame, notes, report
from support.running import BRIM, python

MARKING = f'i=0; while "{BRIM}" mark $i; do echo $i; i=$((i + 1)); sleep 0.1; done'


def test_every_mark_survives_a_kill_at_any_moment(tmp_path):
    """How much time is lost depends on the machine, so benchmarks/recording measures that."""
    draw = random.Random(1)
    for trial, delay in enumerate([0, *(draw.uniform(0, 1.3) for _ in range(5))]):
        path = tmp_path / f"{trial}.brim"
        command = [BRIM, "record", "-o", path, "--", "sh", "-c", MARKING]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
            made = job.stdout.readline()
            time.sleep(delay)
            os.killpg(job.pid, signal.SIGKILL)
            made = (made + job.stdout.read()).decode().split()
        summary = report(path)
        assert [phase["name"] for phase in summary["phases"]][: len(made)] == made
        assert (summary["complete"], list(notes(summary))) == (False, ["incomplete"])
    brim.read(path).export(tmp_path / "alone.brim")
    assert report(tmp_path / "alone.brim")["phases"] == summary["phases"]


def test_a_job_that_is_killed_with_its_recorder_has_stored_its_limit(tmp_path):
    code = "import brim, os; brim.record('run.brim'); brim.mark('load'); os.kill(os.getpid(), 9)"
    python(code, cwd=tmp_path, env={"SLURM_MEM_PER_NODE": "300"}, status=-9)
    (note,) = report(tmp_path / "run.brim")["notes"]
    assert (note["phase"], "to 300 MiB by Slurm" in note["message"]) == ("load", True)


def test_side_files_are_found_through_a_link_and_from_another_directory(tmp_path, monkeypatch):
    Writer().save(tmp_path / "run.brim")
    side = Writer()
    side.event("mark", 1, text="last")
    (tmp_path / "run.brim.d").mkdir()
    (tmp_path / "run.brim.d" / "0badcafe.w.events").write_bytes(side.frames[-1])
    (tmp_path / "latest").symlink_to("run.brim")
    monkeypatch.chdir(tmp_path)
    run = brim.read("latest")
    monkeypatch.chdir("/")
    assert [phase["name"] for phase in run.summary().to_dict()["phases"]] == ["last"]


@pytest.mark.parametrize("room", [0, 300])
def test_a_disk_that_stays_full_does_not_stop_the_job(tmp_path, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = ["record", "--json", "--", "sh", "-c", "echo ran; exit 7"]
    done = running.brim(*command, cwd=tmp_path, preexec_fn=limit, status=7)
    assert "ran" in done.stderr
    assert "could not be written in full" in done.stderr
    assert "File too large" in notes(json.loads(done.stdout))["problem"]["message"]


def test_what_a_full_disk_refused_is_written_once_there_is_room(tmp_path):
    code = """
        import os, resource, signal, brim
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        with brim.record("run.brim"):
            size = os.path.getsize("run.brim")
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + 10, -1))
            brim.mark("while full")
            assert os.path.getsize("run.brim") == size + 10
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
            brim.mark("after")
    """
    python(code, cwd=tmp_path)
    summary = report(tmp_path / "run.brim")
    assert [phase["name"] for phase in summary["phases"]] == ["while full", "after"]
    assert (summary["complete"], list(notes(summary))) == (True, ["problem"])


def hundred_seconds():
    return Writer().samples(
        0, 100, lambda time, slot: {"memory_used": GiB + round(time * 10), "job_memory": GiB}
    )


def test_damage_costs_only_the_frames_that_it_touches(tmp_path):
    writer = hundred_seconds()
    whole = writer.save(tmp_path / "run.brim", stop=100).read_bytes()
    start = len(b"".join(writer.frames[:42]))
    end = len(b"".join(writer.frames[:45]))
    for filler in bytes(end - start - 6), b"", b"\xf7brf" * 50:
        (tmp_path / "run.brim").write_bytes(whole[: start + 3] + filler + whole[end - 3 :])
        summary = report(tmp_path / "run.brim")
        (gpu,) = summary["devices"]
        assert (gpu["samples"], gpu["memory_peak"], summary["complete"]) == (970, GiB + 999, True)
        assert notes(summary)["damage"]["time"] == pytest.approx(39.9)


def test_samples_outlive_the_header_and_the_description(tmp_path):
    path = hundred_seconds().save(tmp_path / "run.brim", stop=100)
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    summary = report(path)
    assert (summary["devices"][0]["samples"], list(notes(summary))) == (1000, ["damage"])


def test_a_file_cut_anywhere_opens_and_shows_no_damage(tmp_path):
    writer = Writer(gpus=0).samples(0, 2, lambda time, slot: GiB)
    whole = writer.save(tmp_path / "run.brim", stop=2).read_bytes()
    for size in range(len(HEADER), len(whole), 3):
        (tmp_path / "run.brim").write_bytes(whole[:size])
        assert list(notes(brim.read(tmp_path / "run.brim").summary().to_dict())) == ["incomplete"]


def test_what_a_later_release_adds_is_passed_over(tmp_path):
    def read(time, slot):
        later = {"later 7": round(time * 1000), "later 11": 5 if time > 1.25 else None}
        return {"memory_used": slot * GiB + round(time * 10), "others_memory": 9} | later

    writer = Writer(gpus=2, topology=[[0, 1]], limits={"later": [1]}, origin={"cpus": 8})
    writer.samples(0, 3, read)
    longer = writer.frames.pop()[16:] + b"more"
    writer.frames += [frame(2, longer), frame(99, b"anything")]
    writer.event("weather", 1)
    known = writer.event("mark", 1, text="known", colour="blue")
    writer.event("peaks", 2, phase=known, peaks=[{"device": "cuda:0", "allocated": 5, "pool": {}}])
    writer.event("out_of_memory", 2, witness="hypervisor")
    summary = report(writer.save(tmp_path / "run.brim", stop=3, reason={"preempted": True}))
    assert [phase["allocated_peak"] for phase in summary["phases"]] == [{"cuda:0": 5}]
    assert list(notes(summary)) == ["out_of_memory"]
    peaks = [(gpu["memory_peak"], gpu["job_memory_peak"]) for gpu in summary["devices"]]
    assert peaks == [(GiB + 29, GiB + 20), (2 * GiB + 29, 2 * GiB + 20)]


def test_a_damaged_version_number_is_not_taken_for_a_later_format(tmp_path):
    writer = Writer(version=1).samples(0, 1, lambda time, slot: GiB)
    writer.frames[0] = HEADER[:8] + b"\x41\0\0\0"
    assert report(writer.save(tmp_path / "run.brim", stop=1))["devices"][0]["samples"] == 10


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (HEADER[:8] + b"\2\0\0\0", "Upgrade brim"),
        (HEADER + frame(1, b'{"version": 2}'), "Upgrade brim"),
        (HEADER + b"\xf7brf\0\0\0\0\0\0\x10\0\2\0\0\0" * 200_000, "too damaged"),
        (b"".join(Writer(id="a").frames + Writer(id="b").frames), "several recordings"),
        (b"", "empty"),
    ],
    ids=["newer", "newer description", "false frames", "joined", "empty"],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, data, message):
    (tmp_path / "run.brim").write_bytes(data)
    error = running.brim("report", tmp_path / "run.brim", status=1).stderr
    assert message in error
    assert "run.brim" in error
