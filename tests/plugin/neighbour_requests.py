"""The requests of the workloads in neighbour_workloads.py."""

from harness.child.protocol.requests import Request

BEFORE = {"crashes": "crashed", "turned_away": "refuses_requests"}
AFTERWARDS = {"spoils": "wrong_output", "kills_the_next": "crashed"}


def run(engine, name):
    llm = engine.llm
    llm.fail = BEFORE.get(name, llm.fail)
    (call,) = engine.generate([(name, [Request([7], 1)])]).calls
    llm.fail = AFTERWARDS.get(name, llm.fail)
    if name == "logs":
        print("taking the slow path")
    return call.outputs[0].completions[0].tokens == [8]
