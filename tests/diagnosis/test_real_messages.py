"""Vendors' real messages get their status, from an engine that raises them or prints them as it aborts."""

import re
from pathlib import Path

import pytest
import yaml

from harness.devices import errors
from tests.running import Project

VENDORS = yaml.safe_load(Path(__file__).with_name("real_messages.yaml").read_bytes())
MESSAGES = {f"{vendor}_{name}": message for vendor, own in VENDORS.items() for name, message in own.items()}
STATUS = {"hardware_fault": "blocked", "unavailable": "blocked"}
PATTERNS = [
    (meaning, each) for meaning, known in yaml.safe_load(errors.BUILT_IN.read_bytes()).items() for each in known
]
NO_SECOND_ATTEMPT = """
import pytest
pytest.MonkeyPatch().setattr(
    "harness.run.deciding.next_attempt._look_for_a_faulty_shortcut", lambda history, result: result
)
"""


def text_of(message):
    return message.get("raises") or message["prints"]


def acted_out(message):
    fault = "say" if "raises" in message else "abort_worker"
    return {"at": {"build": [fault]}, "text": text_of(message), "type": message.get("type", "RuntimeError")}


def check(case, message):
    assert case.status == STATUS.get(message["is"], message["is"])
    assert case.cause.message.startswith(message.get("cause") or text_of(message).splitlines()[0])
    assert case.cause.type == (message.get("type", "RuntimeError") if "raises" in message else "SIGABRT")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("messages"))
    # A crash is tried again in a new process, which takes ten times as long as a fork and says nothing more here.
    (project.root / "conftest.py").write_text(NO_SECOND_ATTEMPT)
    project.stand_in({name: acted_out(message) for name, message in MESSAGES.items()})
    return project.run().by("v")


@pytest.mark.parametrize("name", MESSAGES)
def test_a_real_message_gets_its_status(cases, name):
    check(cases[name], MESSAGES[name])


@pytest.mark.parametrize("name", MESSAGES)
def test_only_a_fault_of_the_hardware_means_one(name):
    meaning = errors.ErrorPatterns().meaning(text_of(MESSAGES[name]))
    assert (meaning is errors.Meaning.HARDWARE_FAULT) == (MESSAGES[name]["is"] == "hardware_fault")


@pytest.mark.parametrize(("meaning", "known"), PATTERNS, ids=[known["match"][:30] for _, known in PATTERNS])
def test_each_pattern_has_a_source_and_a_real_message(meaning, known):
    wanted = meaning.replace("crash", "crashed")
    found = [each for each in MESSAGES.values() if each["is"] == wanted and re.search(known["match"], text_of(each))]
    assert known["source"]
    assert any(each["source"] for each in found)
