"""A case with a prefill and a decode engine: its plan, the way of each request, and the count of loaded tokens."""

import itertools
import os
import socket
from dataclasses import replace

import pytest

from harness.child import connectors
from harness.child.drivers import pair
from harness.child.protocol.requests import Output, Request
from harness.errors import UserError
from harness.judging.failure import RequirementNotMet
from harness.run.readback import kv_tokens
from harness.run.readback.comparison import requested
from tests.unit.builders import plan, prefill, read_back, worker

ROLES = {
    "prefill": {
        "engine": {"tensor_parallel_size": 2, "compilation_config": {"cudagraph_mode": "NONE"}},
        "env": {"A": 1},
    },
    "decode": {"engine": {"block_size": 32}},
}


def test_each_roles_settings_lie_over_the_cases_and_units_are_leased_for_both():
    planned = plan({"cudagraph_mode": "FULL"}, engine={"block_size": 16}, roles=ROLES)
    shown = [
        (each.arguments["block_size"], each.modes.cudagraph_mode, each.variables.get("A"), each.unit_count)
        for each in planned.engines
    ]
    assert (shown, planned.unit_count) == ([(32, "FULL", None, 1), (16, "NONE", "1", 2)], 3)
    assert ("kv_load" in requested(planned), "kv_load" in requested(planned.prefill)) == (True, False)


def test_a_pair_that_needs_more_cards_than_there_are_is_skipped():
    with pytest.raises(RequirementNotMet, match="needs 8 cuda devices, and there are 4"):
        plan(engine={"tensor_parallel_size": 4}, roles={"prefill": {}, "decode": {"engine": {"block_size": 32}}})


def test_a_role_has_no_model_of_its_own():
    with pytest.raises(UserError, match=r"m\.yaml:\d+: .*both roles run the same model"):
        plan(roles={"prefill": {"model": "other"}})


@pytest.mark.parametrize(("run", "is_owed"), [([], True), (["kv_offload"], True), (["text"], False)])
def test_one_engine_must_load_a_cache_only_if_its_workload_offloads(run, is_owed):
    assert ("kv_load" in requested(plan(engine={"kv_offloading_size": 1}, workload={"run": run}))) == is_owed


@pytest.mark.parametrize(("hits", "spared", "loaded"), [(99, 99, 99), (99, 0, 0), (0, 64, 0)])
def test_loaded_tokens_are_those_that_were_both_offered_and_not_computed(hits, spared, loaded):
    steps = [replace(prefill(1), prefill_tokens=100 - spared, spared_tokens=spared)]
    counted = kv_tokens.count(read_back(worker(steps=steps), worker(steps=steps), external_hits=hits))
    assert counted == {"loaded": loaded, "computed": 100 - spared}


class StandInEngine:
    """Each step finishes all requests. It notes what it was sent."""

    can_check_requests = True

    def __init__(self, *_):
        self.sent, self.aborted, self._live, self._ids = [], [], {}, map(str, itertools.count())

    def submit(self, requests, logprobs):
        self.sent += requests
        new = {next(self._ids): request for request in requests}
        self._live |= new
        return list(new)

    def step(self):
        finished, self._live = self._live, {}
        return {key: Output(each.prompt, 0, [], kv_transfer_params={"at": key}) for key, each in finished.items()}

    def abort(self, request_id):
        self.aborted.append(self._live.pop(request_id))

    def is_busy(self):
        return bool(self._live)

    def in_process(self):
        return True


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(pair, "Remote", StandInEngine)
    monkeypatch.setenv(connectors.NIXL_PORT, "")
    monkeypatch.delenv("VLLM_HOST_IP", raising=False)
    return pair.Pair({}, prefill={}, variables={}, drivers=(StandInEngine, StandInEngine))


def test_a_connectors_port_is_kept_for_it_while_the_engines_build(driver):
    address = "127.0.0.1", int(os.environ[connectors.NIXL_PORT])
    with socket.socket() as another, pytest.raises(OSError, match="already in use"):
        another.bind(address)
    socket.create_server(address).close()


def test_a_request_is_prefilled_for_one_token_and_decoded_from_where_that_left_its_cache(driver):
    requests = [Request([1, 2], 8, {"temperature": 1, "cache_salt": "s"}), Request([3], 8, {"n": 2})]
    assert [each.prompt for each in driver.generate(requests, 5)] == [[1, 2], [3]]
    (prefilled,) = driver.prefill.sent
    assert (prefilled.new_tokens, prefilled.sampling.keys()) == (1, {"cache_salt", "logprobs", "kv_transfer_params"})
    assert [each.sampling.get("kv_transfer_params") for each in driver.decode.sent] == [None, {"at": "0"}]


def test_an_abort_reaches_the_decode_engine_with_the_place_of_the_cache(driver):
    (request_id,) = driver.submit([Request([1, 2], 8)], None)
    driver.abort(request_id)
    assert (driver.step(), driver.is_busy()) == ({}, False)
    assert [each.sampling["kv_transfer_params"] for each in driver.decode.aborted] == [{"at": "0"}]
