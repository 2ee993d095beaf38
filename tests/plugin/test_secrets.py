"""Seeded secrets go into every place that takes a value, and come out nowhere."""

import base64
import json
import random
import re
import string
import subprocess
import sys
import zlib
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.running import STAND_IN_SETTINGS, Project

MARK = re.compile(r"Qq[a-z]{4}|[a-z]{4}Zz|73\d{6}37")
"""Finds either end of any secret, however its middle is escaped."""
_PACKED = re.compile(r'(?<=")[A-Za-z0-9+/=]{200,}(?=")')
HOOKS = """
import json, os, pathlib

def everything():
    return pathlib.Path("everything.txt").read_text()

def pytest_matrix_case_settings(case):
    return json.loads(pathlib.Path("amendment.json").read_text())

def pytest_matrix_case_skip(case):
    return everything() if case.axes.get("v") == "skips" else None

def pytest_matrix_case_setup(case, attach):
    print(everything())
    attach.text(os.environ["SOME_TOKEN"], everything())
    attach.fact(os.environ["SOME_TOKEN"], {"log": everything().split()})
    if case.axes.get("v") == "hook_raises":
        raise OSError(everything())
"""


class Secrets:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self.all = []

    def text(self, odd="@/:%+#?&='\"\\é"):
        start, end = ("".join(self._random.choices(string.ascii_lowercase, k=4)) for _ in range(2))
        middle = "".join(self._random.choices(odd + string.digits, k=self._random.randint(1, 40)))
        self.all.append(f"Qq{start}{middle}{end}Zz")
        return self.all[-1]

    def number(self):
        self.all.append(int(f"73{self._random.randrange(10**6):06}37"))
        return self.all[-1]

    def as_text(self):
        return "\n::error::".join(["", *map(str, self.all), repr(self.all), json.dumps(self.all)])

    def variables(self):
        return {
            self._random.choice(["VLLM_API_KEY", "HCCL_PASSWORD", "awsSecret"]): self.text(),
            "VLLM_STORE": f"redis://me:{self.text()}@store:6379/0",
            "NCCL_PROXY": f"me:{self.text()}@proxy.invalid:3128",
            "TORCH_FEED": f"https://feed.invalid/x?token={quote(self.text(), safe='')}",
            "ASCEND_PASS": str(self.number()),
        }

    def arguments(self):
        nested = {"api-key": [self.text(), self.number()], "accessKey": self.text(), "password": self.number()}
        return {"additional_config": {"store": nested, "as_text": json.dumps({"token": self.text()})}}

    def settings(self):
        return {"env": self.variables(), "engine": self.arguments()}


def write_project(project, secrets):
    project.env |= secrets.variables() | {"SOME_TOKEN": secrets.text()}
    (project.root / "conftest.py").write_text(HOOKS)
    token, label = secrets.text(), secrets.text()
    top, variant, included, device = (secrets.settings() for _ in range(4))
    top["env"] |= STAND_IN_SETTINGS["env"] | {"LABEL_TOKEN": label}
    model = f"./absent?token={secrets.text(odd='')}"
    devices = project.acme(0)
    devices["acme"] |= device
    devices["broken"] = {"query": ["sh", "-c", 'printf "%s " "$@"; false', "-", "--password", secrets.text()]}
    served = f"s3://me:{secrets.text()}@bucket/model"
    in_the_matrix = secrets.as_text()
    (project.root / "amendment.json").write_text(json.dumps(secrets.settings()))
    call = {"target": "builtins:dict", "kwargs": {"password": secrets.text()}}
    everything = secrets.as_text()
    (project.root / "everything.txt").write_text(everything)

    def does(fault):
        return {
            "engine": {"additional_config": {"at": {"build": [fault]}, "file": str(project.root / "everything.txt")}}
        }

    variants = {label: variant, "raises": does("say"), "aborts": does("abort"), "skips": {}, "hook_raises": {}}
    project.matrix(
        **STAND_IN_SETTINGS | top,
        description=in_the_matrix,
        workload={"prompts": [token]},
        devices=devices,
        axes={"device": "acme", "hf_token": [token], "served_model_name": [served], "v": variants},
        include=[{"device": "broken", **included}, {"device": "cpu", "model": model}],
        expect=[{"when": {"hf_token": token, "v": "aborts"}, "status": "crashed", "reason": in_the_matrix}],
    )
    check = {"values": {"result.password": project.env["SOME_TOKEN"]}}
    project.matrix("call", contract=True, call=call, check=check, axes={"device": "cpu"})


def readable(path):
    """The page has its evidence compressed."""
    text, packs = _PACKED.subn(lambda found: zlib.decompress(base64.b64decode(found[0])).decode(), path.read_text())
    assert packs or path.name != "index.html"
    return text


def command(project, *arguments):
    argv = [Path(sys.executable).with_name("vllm-matrix"), *arguments]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_no_secret_is_in_any_file_or_name_or_on_the_terminal(tmp_path, seed):
    project, secrets = Project(tmp_path), Secrets(seed)
    write_project(project, secrets)
    given = set(tmp_path.rglob("*"))
    options = ["-rA", "-vv", "--junit-xml=junit.xml", "-o", "junit_logging=all", f"-n{seed % 2}"]
    run = project.run(*options, f"--matrix-runner={project.env['SOME_TOKEN']}")
    statuses = sorted(case.status for case in run.results.cases)
    assert statuses == [*["blocked"] * 3, *["crashed"] * 2, "skipped", "supported", "wrong_output"]
    printed = {"pytest": run.output}
    for words in (["list"], ["devices"], ["accept", "out", "--dry-run"], ["report", "out", "--out=published"]):
        printed[words[0]] = command(project, *words)

    made = {path for path in tmp_path.rglob("*") if "__pycache__" not in path.parts} - given
    assert {"index.html", "support.md", "results.csv", "junit.xml", "nodeids"} <= {path.name for path in made}
    written = {str(path): f"{path} {readable(path) if path.is_file() else ''}" for path in made}
    assert {place: found[:3] for place, text in (printed | written).items() if (found := MARK.findall(text))} == {}
    assert all(MARK.search(str(secret)) for secret in secrets.all)
    assert "::error::***" in run.log(next(case for case in run.results.cases if case.axes.get("v") == "raises"))
    for name in ("pytest", "list", "devices", "report"):
        assert not re.findall(r"^\s*::.*", printed[name], re.MULTILINE)


CARELESS_HOOKS = """
import sys, warnings, pytest

def leak():
    print("printed from-the-matrix", file=sys.stderr)
    warnings.warn("retrying with " + "from-the" + "-matrix")

def pytest_matrix_case_skip():
    leak()

def pytest_matrix_case_setup():
    leak()

@pytest.fixture
def login(record_property):
    record_property("token", "from-the" + "-matrix")
"""
OWN_TESTS = """
import pytest

def test_fails(login):
    raise OSError("401 for from-the-matrix")

def test_skips():
    pytest.skip("no access for from-the-matrix")
"""


@pytest.mark.parametrize("options", [["-s"], pytest.param(["-n1"], marks=pytest.mark.slow)], ids=["-s", "xdist"])
def test_warnings_prints_and_other_tests_reports_are_masked(project, options):
    (project.root / "conftest.py").write_text(CARELESS_HOOKS)
    (project.root / "test_own.py").write_text(OWN_TESTS)
    project.stand_in({"a": {}}, env=STAND_IN_SETTINGS["env"] | {"X_HEADERS": "authorization=Basic from-the-matrix"})
    run = project.pytest("matrices/m.yaml", "test_own.py", "-rA", "--junit-xml=junit.xml", *options)
    junit = (project.root / "junit.xml").read_text()
    assert ("retrying with ***" in run.output, "401 for ***" in junit, "no access for ***" in junit) == (True,) * 3
    assert "from-the-matrix" not in run.output + junit + (run.folder / "results.json").read_text()


@pytest.mark.parametrize("error", ["pytest.UsageError", "RuntimeError"])
def test_an_error_that_ends_pytest_is_masked(project, error):
    project.env["SOME_TOKEN"] = "from-the-shell"
    hook = f"import pytest\ndef pytest_collection_modifyitems():\n    raise {error}('401 for from-the-shell')\n"
    (project.root / "conftest.py").write_text(hook)
    project.stand_in({"a": {}})
    run = project.run("--junit-xml=junit.xml")
    assert "401 for ***" in run.output
    assert "from-the-shell" not in run.output + (project.root / "junit.xml").read_text()


def test_whatever_a_command_prints_or_raises_is_masked(project):
    program = """
import os, sys
from harness import cli
from harness.cli import diff

def run(args):
    print("out", os.environ["SOME_TOKEN"])
    print("err", os.environ["SOME_TOKEN"], file=sys.stderr)
    raise RuntimeError(os.environ["SOME_TOKEN"])

diff.run = run
cli.main(["diff", "old", "new"])
"""
    done = project.execute(sys.executable, "-c", program, SOME_TOKEN="from-the-shell")
    assert {"out ***", "err ***", "RuntimeError: ***"} <= set(done.stdout.splitlines())


def test_a_password_that_is_a_common_word_does_not_break_printed_code(project):
    assert "properties" in json.loads(project.command("schema", "matrix", SOME_PASSWORD="properties").stdout)
