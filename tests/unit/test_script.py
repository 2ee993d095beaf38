"""What a reproducing script does to the engine, for failures that only a server or several ranks can have."""

import ast
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.child.exceptions import RequestRefused
from harness.child.protocol.engine import ResolvedConfig
from harness.child.protocol.reference import ReferenceJob
from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.judging import registry
from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.judging.scoring import judge_tokens
from harness.models import FetchedModels
from harness.results.record import Cause
from harness.results.redact import Redactor
from harness.run.observing.observation import Observation
from harness.run.references.choice import CaseReference
from harness.run.reproducer import script
from harness.run.reproducer.details import AttemptDetails
from tests.unit import builders
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine

SLEEP = [Action("sleep", "asleep", workload="sleep"), Action("wake", "waking", workload="sleep")]
CHECK = Action("llm", "f.py:a", workload="checks")


def generate(workload, step="s"):
    return Action("generate", step, [Request([1], 2)], workload=workload)


def wrong_in(workload, step, judge=None):
    reference = CaseReference.__new__(CaseReference)
    reference.job, reference.eager = ReferenceJob("toy", "toy", False, {}), SimpleNamespace(asked=None)
    trial = replace(builders.trial(), reference=reference, held_bytes=1000)
    return Findings.wrong_output("no", step, judge=judge, workload=registry.named(workload), trial=trial)


def written(actions, findings=None, settings=None, status="wrong_output", **fields):
    """The source of each of the script's functions, by name."""
    plan = builders.plan(**settings or {})
    resolved = ResolvedConfig(builders.configuration(), False, model=builders.model_info())
    observation = Observation(resolved=resolved, actions=tuple(actions))
    details = AttemptDetails(plan, FetchedModels({}), observation, findings or Findings())
    record = builders.record(status, arguments=plan.settings.engine, **fields)
    tree = ast.parse(script.write(record, details, "", Redactor()))
    return {each.name: ast.unparse(each) for each in tree.body if isinstance(each, ast.FunctionDef)}


@pytest.mark.parametrize(
    ("action", "judge"),
    [(generate("serving"), registry.named("serving").judge), (CHECK, None)],
    ids=["stream", "check"],
)
def test_a_fault_of_the_server_is_shown_on_the_server_even_after_sleep(action, judge):
    findings = wrong_in(action.workload, action.step, judge)
    assert "driver = Server(" in written([*SLEEP, action], findings, {"entrypoint": "server"})["run"]


@pytest.mark.parametrize(("ranks", "held"), [(1, 1000), (2, 500)])
def test_memory_that_stays_in_sleep_is_read_from_the_workers_of_the_rank_that_answers(ranks, held):
    findings = wrong_in("sleep", "asleep", registry.named("sleep").judge)
    functions = written(SLEEP, findings, {"entrypoint": "server", "engine": {"data_parallel_size": ranks}})
    assert ("MemoryReadingParent" in functions["run"], "Server(" in functions["run"]) == (True, False)
    assert f"held_bytes={held}," in functions["judge"]


def test_a_whole_workload_gives_the_last_rank_the_work_that_it_had_in_the_case():
    settings = {"engine": {"data_parallel_size": 2}, "workload": {"ranks": "idle"}}
    assert "DataParallel(ARGUMENTS, 'idle')" in written([generate("text")], wrong_in("text", None), settings)["run"]


@pytest.mark.parametrize("actions", [[generate("text", "another")], [Action("llm", "s", workload="text")]])
def test_a_step_that_cannot_be_repeated_is_judged_with_its_whole_workload(actions):
    functions = written(actions, wrong_in("text", "s", judge_tokens))
    assert ("of_step" in functions["run"], "return Text().judge(output" in functions["judge"]) == (False, True)


def test_a_fallback_in_the_servers_log_is_looked_for_in_the_servers_log():
    fields = {"status": "fallback", "fallbacks": ["logged: no fast route"]}
    assert "driver = Server(" in written([generate("text")], settings={"entrypoint": "server"}, **fields)["run"]


def test_a_check_that_needs_the_openai_client_is_not_given_the_offline_engine():
    fields = {"status": "fallback", "fallbacks": ["preemption: True -> False"], "requested": {"preemption": True}}
    run = written([generate("text"), CHECK], settings={"entrypoint": "server"}, **fields)["run"]
    assert ("Offline(" in run, "engine.generate(" in run, "output = " in run) == (True, True, False)


@pytest.mark.parametrize("name", ["tensor_parallel_size", "pipeline_parallel_size", "distributed_executor_backend"])
def test_a_value_that_a_platform_ignores_is_not_read_from_the_configuration(name):
    fields = {"status": "fallback", "fallbacks": [f"{name}: 2 -> 1"], "requested": {name: 2}}
    assert f"driver.call_workers(loaded, '{name}')" in written([], **fields)["run"]


def test_a_loaded_value_is_the_process_groups_or_else_the_configured_one(monkeypatch):
    from harness.script.workers import loaded

    state = SimpleNamespace(get_tp_group=lambda: SimpleNamespace(world_size=1))
    monkeypatch.setitem(sys.modules, "vllm.distributed.parallel_state", state)
    config = SimpleNamespace(parallel_config=SimpleNamespace(tensor_parallel_size=2, pipeline_parallel_size=2))
    worker = SimpleNamespace(vllm_config=config)
    assert (loaded(worker, "tensor_parallel_size"), loaded(worker, "pipeline_parallel_size")) == (1, "2")


def test_each_workload_has_the_whole_deadline_as_in_the_run():
    cause = Cause(type="Timeout", message="too long", phase="generate")
    actions = [generate("text"), generate("lora")]
    run = written(actions, settings={"timeouts": {"generate": 77}}, status="timeout", cause=cause)["run"]
    assert run.count("set_deadline(77") == 2


def refuse_long_prompts(request):
    if len(request.prompt) > 2:
        raise RequestRefused("too long")
    return request


@pytest.mark.parametrize(("failure", "lengths"), [(None, [1]), (Failure(FailureKind.REFUSAL), [1, 4])])
def test_a_refused_request_is_repeated_only_if_the_case_ended_with_it(failure, lengths):
    server = ToyDriver(Model(), fault=refuse_long_prompts)
    server.can_check_requests = False
    engine = ToyEngine(server)
    assert [engine.refusal("s", Request([1] * length, 2)) for length in (3, 1, 4)] == ["too long", None, "too long"]
    details = AttemptDetails(None, None, Observation(failure, actions=tuple(engine.actions)), Findings())
    assert [len(action.requests[0].prompt) for action in details.actions()] == lengths
