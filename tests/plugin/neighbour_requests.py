"""The requests of the workloads in neighbour_workloads.py."""

from pathlib import Path

from harness import Request

BEFORE = {"crashes": "crashed", "turned_away": "refuses_requests"}
ONCE = {"wrong_once": "wrong_output", "crashes_once": "crashed"}
AFTERWARDS = {"spoils": "wrong_output", "kills_the_next": "crashed"}


def run(engine, name):
    llm = engine.llm
    if name in ONCE and not (marker := Path(f"{llm.options['trace']}.{name}")).exists():
        marker.touch()
        llm.fail = ONCE[name]
    if name == "spoils_the_shutdown":
        llm.options["at"] = {"shutdown": ["crash"]}
    llm.fail = BEFORE.get(name, llm.fail)
    batch = engine.generate(name, [Request([7], 1)])
    llm.fail = None if name in ONCE else AFTERWARDS.get(name, llm.fail)
    if name == "logs":
        print("taking the slow path")
    return batch.outputs[0].completions[0].tokens == [8]
