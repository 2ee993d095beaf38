"""The commands that the manual shows work as they stand there.

The tutorial runs whole in tests/engine/test_tutorial.py, and the API's examples in tests/plugin/test_documented.py.
"""

import os
import re
import sys
from pathlib import Path

from harness.results import store
from tests.commands import command
from tests.running import TESTS

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def test_every_documented_command_and_option_exists(project):
    text = "\n".join(page.read_text() for page in PAGES)
    # `--device` is an alias that pytest's help cannot list.
    pytest_options = options_in(project.pytest("--help", report=None).output) | {"--device"}
    assert {option for option in options_in(text) if option.startswith("--matrix-")} <= pytest_options
    blocks = "".join(re.findall(r"^```(?:sh|console|yaml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    lines = re.findall(r"(?:^|[ $])vllm-matrix ([a-z]+)\b([^#|\n]*)", blocks, re.MULTILINE)
    assert len(lines) > 10
    for name, arguments in lines:
        code, help_text = command(name, "--help")
        known = pytest_options if name == "run" else options_in(help_text)
        assert (code, options_in(arguments) - known) == (0, set()), f"vllm-matrix {name}{arguments}"


def run_block(project, page, heading, replacements):
    """Run the first shell block below a heading, with these words replaced. Returns the finished process."""
    script = re.search(rf"(?s)# {heading}\n.*?```sh\n(.*?)```", (ROOT / page).read_text())[1]
    for old, new in replacements.items():
        script = script.replace(old, new)
    return project.execute("sh", "-ec", script, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def test_the_two_commands_of_a_nightly_job(project):
    project.stand_in({"a": {}}, stage="config")
    done = run_block(project, "docs/how-to/ci.md", "Other CI systems", {"--device cuda": "matrices --device cpu"})
    assert (done.returncode, "✗ 1 runner missing (1 of 1 case ran" in done.stdout) == (1, True)
    assert len(list((project.root / "nights").iterdir())) == 1


def test_one_report_of_a_run_and_its_narrower_rerun(project):
    project.stand_in({"FULL": {}, "other": {}}, stage="config")
    assert run_block(project, "docs/reference/running.md", "Running into a folder again", {}).returncode == 0
    assert [case.axes["v"] for case in store.load(project.root / "reports/merged").cases] == ["FULL", "other"]
