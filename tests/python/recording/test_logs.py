"""The logs of nvidia-smi and gpustat, made up in the shapes that people save them in."""

import gzip
import json

import pytest

import brim
from support import running
from support.recordings import MiB, report

HEADER = "timestamp, index, name, utilization.gpu [%], power.draw [W], memory.used [MiB]\n"
NAMES = "timestamp,index,name,utilization.gpu,power.draw,memory.used"
SAMPLES = [
    (second, gpu, 10 * second + gpu, 1000 * (gpu + 1) + 500 * second)
    for second in range(4)
    for gpu in range(2)
]
EXPECTED = [(4, 2500 * MiB, 15), (4, 3500 * MiB, 16)]


def rows(pattern):
    """Two GPUs over three seconds, with fields for the second, the GPU, its load and its MiB."""
    return "".join(pattern.format(s=s, g=g, u=u, m=m) + "\n" for s, g, u, m in SAMPLES)


ROWS = rows("2025/03/04 10:00:0{s}.00{g}, {g}, Tesla T4, {u} %, 27.50 W, {m} MiB")
PLAIN = HEADER + ROWS
BARE = "timestamp,index,utilization.gpu,memory.used\n"


def in_rounds(lines, before):
    lines = lines.splitlines(keepends=True)
    return "".join(before.format(s=i // 2) + lines[i] + lines[i + 1] for i in range(0, 8, 2))


def gpustat(indent):
    def gpu(index, load, memory):
        return {"index": index, "utilization.gpu": load, "memory.used": memory, "power.draw": None}

    readings = [
        {
            "hostname": "node",
            "query_time": f"2025-03-04T10:00:0{second}.5",
            "gpus": [
                gpu(*sample[1:]) | {"name": "}{"} for sample in SAMPLES if sample[0] == second
            ],
        }
        for second in range(4)
    ]
    return "".join(json.dumps(reading, indent=indent) + "\n" for reading in readings)


SAME = {
    "plain": PLAIN,
    "no units": HEADER + ROWS.replace(" %", "").replace(" MiB", "").replace(" W", ""),
    "repeated header": in_rounds(ROWS, HEADER),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": PLAIN.encode("utf-16-be"),
    "no last line break": PLAIN[:-1],
    "cut in the time": PLAIN + "2025/03/04 10:0",
    "cut in the last value": PLAIN + "2025/03/04 10:00:04.000, 0, Tesla T4, 1 %, 27.50 W, 99",
    "hole": PLAIN[: len(HEADER)] + "2025/03" + "\0" * 500 + ROWS,
    "coloured": PLAIN.replace(" 1000 MiB", " \x1b[1;32m1000 MiB\x1b[0m\0"),
    "not supported": PLAIN.replace("27.50 W", "[Not Supported]"),
    "an error among the rows": PLAIN + "Unable to determine the device handle for GPU 0000:3B\n",
    "spreadsheet": "GPU log;;;;;\n;;;;;\n"
    + HEADER.replace(", ", ";")
    + rows("04.03.2025 10:00:0{s};{g};Tesla T4;{u}%;27,5;{m},0"),
    "quoted": BARE + rows('"2025-03-04 10:00:0{s}","{g}","{u}","{m:,}"'),
    "tabs": (BARE + rows("3/14/2025 1:00:0{s} PM,{g},{u},{m}")).replace(",", "\t"),
    "one cell a line": "".join(f'"{line}"\n' for line in PLAIN.splitlines()),
    "excel's minutes": BARE + rows("00:0{s}.0,{g},{u},{m}"),
    "one ambiguous date": BARE + rows("03/04/2025 10:00:0{s},{g},{u},{m}"),
    "epoch": BARE + rows("174108240{s},{g}, {u}, {m}"),
    "zones": BARE + rows("2025-03-04T1{g}:00:0{s}+0{g}:00,{g},{u},{m}"),
    "own names": "time,gpu,gpu_util%,mem_util%,mem_used_MB\n" + rows("10:00:0{s},{g},{u},7,{m}"),
    "uuid": BARE.replace("index", "uuid") + rows("10:00:0{s},GPU-{g},{u},{m}"),
    "bursts": BARE.replace("index,", "") + rows("2025/03/04 10:00:0{s}.00{g}, {u}, {m}"),
    "date lines": in_rounds(
        rows("{u} %, {m} MiB"),
        "Tue Mar  4 10:00:0{s} UTC 2025\nutilization.gpu [%], memory.used [MiB]\n",
    ),
    "dmon": in_rounds(
        rows(" 20250304   10:00:0{s}    {g}    {u}   100     -   {m} "),
        "#Date Time gpu sm mem pwr fb\n#YYYYMMDD HH:MM:SS Idx % % W MB\n",
    ),
    "gpustat": gpustat(4),
    "gpustat in lines": gpustat(None),
    "gpustat, cut and restarted": gpustat(4)[:90] + gpustat(4) + gpustat(4)[:200],
}


def read(tmp_path, content, columns=None):
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return brim.read(tmp_path / "log", columns=columns)


def figures(summary):
    return [(d["samples"], d["memory_peak"], d["utilization_mean"]) for d in summary["devices"]]


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_figures(tmp_path, form):
    summary = read(tmp_path, SAME[form]).summary().to_dict()
    assert figures(summary) == EXPECTED
    assert summary["duration"] == pytest.approx(3, abs=0.002)
    assert (summary["host"], summary["complete"]) == (None, True)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("plain", None),
        ("dmon", None),
        ("bursts", "taken to have 2 GPUs"),
        ("cut in the last value", "cut short"),
        ("an error among the rows", "line 10"),
        ("one ambiguous date", "day/month"),
        ("quoted", "thousands"),
    ],
)
def test_what_is_inferred_or_left_out_is_said(tmp_path, form, note):
    said = [each["message"] for each in read(tmp_path, SAME[form]).summary().to_dict()["notes"]]
    assert [note in message for message in said] == [True] * (note is not None)


def test_columns_name_a_log_without_a_header_or_with_a_wrong_one(tmp_path):
    for content in ROWS, "a, b, c, d, e, f\n" + ROWS, HEADER.replace("index", "fb") + ROWS:
        table = read(tmp_path, content, NAMES.split(",")).to_pandas()
        assert figures(report(tmp_path / "log", "--columns", NAMES)) == EXPECTED
        assert (str(table["time"][0]), table["power"][0]) == ("2025-03-04 10:00:00", 27.5)
    piped = running.brim("report", "--json", "/dev/stdin", "--columns", NAMES, input=ROWS)
    assert figures(json.loads(piped.stdout)) == EXPECTED
    with pytest.raises(ValueError, match=r"memory\.usde"):
        read(tmp_path, ROWS, NAMES.replace("used", "usde"))
    with pytest.raises(brim.Error, match="line 1 has 6 cells where there are 2 columns"):
        read(tmp_path, ROWS, "index,memory.used")


def test_a_last_line_is_judged_by_its_own_header(tmp_path):
    narrower = PLAIN + "timestamp, index, memory.used [MiB]\n"
    last = read(tmp_path, narrower + "2025/03/04 10:00:04.000, 0, 9000 MiB").summary().to_dict()
    assert (figures(last)[0][:2], last["notes"]) == ((5, 9000 * MiB), [])
    wide = read(tmp_path, narrower + ROWS.splitlines()[0]).summary().to_dict()
    assert "6 cells where there are 3 columns" in wide["notes"][0]["message"]


def test_what_a_log_lacks_is_unknown(tmp_path):
    dmon = "# gpu  pwr  sm  mem\n# Idx    W   %    %\n    0   70   -  100\n    0   71   -   90\n"
    recording = read(tmp_path, dmon)
    summary = recording.summary().to_dict()
    assert (figures(summary), summary["duration"]) == ([(2, None, None)], None)
    assert recording.to_pandas()[["time", "elapsed", "memory_used"]].isna().all(axis=None)
    summary = read(tmp_path, BARE + "1, 0, 50, [N/A]\n2, 0, [N/A], 7\n").summary().to_dict()
    assert figures(summary) == [(2, 7 * MiB, 50)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS, r"no header.*--columns timestamp,\?,\?,utilization\.\?,power\.draw,memory\.\?"),
        ("time,gpu,index,memory.used\n1,0,0,4\n1,1,0,4\n", '"gpu" and "index".*line 3'),
        ("time,mem,load\n1,5,6\n", r"none of its columns \(time, mem, load\)"),
        (BARE + "1, 0, 4000 MiB, 50\n", 'line 2 has "4000 MiB" under "utilization.gpu"'),
        (BARE + "1, 0, 50, 8000000000\n", r"memory\.used\[bytes\]"),
        (BARE + "1, 0, 0.92, 4\n", "percent or a share"),
        (BARE + "01/02/2025 10:00,0,1,1\n02/02/2025 10:00,0,1,1\n", "day/month or month/day"),
        ("time,memory.used\n" + "1,1\n1,1\n2,1\n3,1\n3,1\n3,1\n4,1\n", "cannot be told apart"),
        (HEADER, "no rows"),
        ("Dear diary\n" * 20_000, "not a brim recording"),
        ("x" * (2**20 + 1), "line over 1 MiB"),
        (BARE + "".join(f"1,{i},1,1\n" for i in range(300)), "over 255 GPUs"),
        ('{"gpus": ' + "[" * 5000, "nests"),
        ('{"gpus": [' + "{}," * 30_000, "over 20000 values"),
        (gzip.compress(PLAIN.encode(), mtime=0), "compressed"),
        ("+---+\n| NVIDIA-SMI 580.65 |\n", "--query-gpu"),
        ("time,elapsed,device,phase,memory_used\n,,cpu,,5\n", "an export"),
        ("# gpu  pid  type  sm\n0 12 C 50\n", "processes"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_cannot_be_known_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(brim.Error, match=message):
        read(tmp_path, content)


def test_a_log_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(513 * MiB)
    assert "512 MiB" in running.brim("report", tmp_path / "log", status=1).stderr
    with pytest.raises(brim.Error, match="over 10000000 lines"):
        read(tmp_path, "memory.used\n" + "5\n" * 10**7)
