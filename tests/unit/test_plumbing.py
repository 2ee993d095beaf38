import argparse
import ast
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness.child import fingerprint, supervised
from harness.plugin.options import duration
from harness.results.record import CaseResult
from harness.results.redact import Redactor
from harness.run.process import log
from tests.running import alive

ROOMS = {
    "cli": 0,
    "hookspecs": 0,
    "plugin": 0,
    "triage": 0.5,
    "report": 1,
    "workloads": 1.5,
    "script": 2.2,
    "models": 2.3,
    "judging": 2.5,
    "run": 2,
    "results": 3,
    "devices": 4,
    "matrix": 5,
    "errors": 6,
    "masking": 6,
    "child": 7,
}
PACKAGE = Path(harness.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)


def test_imports_point_one_way_and_only_the_child_has_the_engine():
    wrong = []
    for path in PACKAGE.glob("*/**/*.py"):
        room = path.relative_to(PACKAGE).parts[0]
        for top, other, *_ in (f"{name}.".split(".") for name in imports(path)):
            # A workload imports the public names, which tests/unit/test_workload_folders.py holds it to.
            upward = top == "harness" and room != "workloads" and (room == "child" or ROOMS[other] < ROOMS[room])
            if upward or (top in ("torch", "vllm", "transformers") and room not in ("child", "script")):
                wrong.append((str(path), top, other))
    assert wrong == []


ORPHAN = "setsid sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' & while [ ! -s pid ]; do sleep 0.01; done; "


def test_a_kept_command_leaves_no_orphan(tmp_path):
    done = supervised.run(["sh", "-c", ORPHAN + "echo out; exit 3"], os.environ, 60, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "out\n")
    assert not alive(int((tmp_path / "pid").read_text()))


def test_a_deadline_ends_the_tree_and_nothing_else(tmp_path):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        with pytest.raises(subprocess.TimeoutExpired):
            supervised.run(["sh", "-c", ORPHAN + "sleep 600"], os.environ, 2, cwd=tmp_path)
        assert not alive(int((tmp_path / "pid").read_text()))
        assert bystander.poll() is None
        bystander.kill()


def test_a_flooded_log_keeps_its_ends_and_still_sees_every_line():
    flooded = log.Log(["needle in"])
    for chunk in [
        b"first\n",
        *[b"x" * 99 + b"\n"] * 20_000,
        b"a need",
        b"le in it\n",
        *[b"y\n" * 500] * 999,
        b"last\n",
    ]:
        flooded.feed(chunk)
    text = flooded.text()
    assert len(text) < log.HEAD_BYTES + log.TAIL_BYTES + 100
    assert text.startswith("first\n")
    assert text.endswith("last\n")
    assert "needle" not in text
    assert flooded.matches == {"needle in": "a needle in it"}


def test_secrets_are_masked_by_name_by_value_and_in_urls():
    env = {
        "HF_TOKEN": "s3cret/1",
        "DB_PASSWORD": "abc",
        "PROXY": "http://me:hunter22@proxy",
        "MAX_NUM_TOKENS": "123456",
    }
    redactor = Redactor(
        env | {"TOKENIZERS_PARALLELISM": "false", "USE_TOKEN": "true"}, {"x": {"api_key": "nested-key"}}
    )
    assert (
        redactor.text("s3cret/1 s3cret%2F1 hunter22 nested-key 123456 false true")
        == "*** *** *** *** 123456 false true"
    )
    record = redactor.record(
        CaseResult(matrix="m", id="i", axes={}, status="crashed", env=env, reason="is s3cret/1 \udc80")
    )
    assert record.env == {
        "HF_TOKEN": "***",
        "DB_PASSWORD": "***",
        "PROXY": "http://***@proxy",
        "MAX_NUM_TOKENS": "123456",
    }
    assert record.reason == "is *** ?"


def test_a_fingerprint_covers_every_value_and_never_trusts_one_that_it_cannot_read(monkeypatch):
    def of(**fields):
        return fingerprint.engine(SimpleNamespace(section=SimpleNamespace(**fields)), {})

    assert of(a={1, 2}, instance_id="x") == of(a={2, 1}, instance_id="y")
    assert of(a=[1]) != of(a=[2])
    for opaque in (object(), lambda: None):
        assert of(a=opaque) != of(a=opaque)
    before = of()
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    assert of() == before
    monkeypatch.setenv("ANY_SWITCH", "1")
    assert of() != before


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("45M", 2700), ("1h30m", 5400), ("1.5h", 5400)])
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "1h30", "soon", "-5m"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError):
        duration(text)


def test_the_entry_point_imports_nothing_heavy():
    code = (
        "import sys, pytest; before = set(sys.modules); import harness.plugin.entry; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    plugin = {"harness", "harness.hookspecs", "harness.plugin", "harness.plugin.entry", "harness.plugin.options"}
    assert set(loaded) == plugin | {"_vllm_matrix", "_vllm_matrix.package_switch"}
