"""Messages and plans of a healthy engine. A test names only what it changes."""

import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import yaml

from harness.child import incidents
from harness.child.protocol.engine import Configuration, Graphs, ModelInfo, Platform
from harness.child.protocol.packages import Packages
from harness.child.protocol.readback import Activity, Counts, ReadBack, Step, Worker
from harness.child.protocol.reference import Position, Score
from harness.child.protocol.requests import Completion, Output, Request
from harness.child.protocol.transcript import Batch, Transcript
from harness.child.workload_api import Prompts
from harness.devices import registry
from harness.devices.protocol import Host, Inventory, Unit
from harness.matrix import loader
from harness.matrix.schema.settings import Settings
from harness.results.record import CaseResult
from harness.run.kinds import engine
from harness.run.planning.machine import Hardware
from harness.run.planning.plan import make_plan
from harness.workloads.text import plan as text

GIB = 2**30
IN_TREE = Platform("cuda", "CudaPlatform", in_tree=True, is_cpu=False)
VENDOR = Platform("npu", "NPUPlatform", in_tree=False, is_cpu=False)


def graphs(mode, sizes=(1, 2, 4, 8), decode_sizes=None):
    return Graphs(mode, list(sizes), list(sizes if decode_sizes is None else decode_sizes))


def configuration(mode="NONE", **changes):
    healthy = Configuration(
        max_model_len=1024,
        max_num_batched_tokens=256,
        max_num_seqs=8,
        block_size=16,
        cache_blocks=None,
        enable_chunked_prefill=True,
        enable_prefix_caching=True,
        dtype="float32",
        kv_cache_dtype="auto",
        quantization=None,
        compilation_mode=0,
        graphs=graphs(mode),
        drafts=0,
        scalars={},
        tasks=["text"],
    )
    return replace(healthy, **changes)


def decode(requests, way="eager", each=1):
    return Step(requests, requests * each, prefills=0, later_chunks=0, uniform=True, dispatch_mode=way)


def prefill(tokens, way="eager", later=False):
    return Step(1, tokens, prefills=1, later_chunks=int(later), uniform=tokens == 1, dispatch_mode=way)


def mixed(tokens, way="eager", requests=2):
    return Step(requests, tokens, prefills=1, later_chunks=0, uniform=tokens == requests, dispatch_mode=way)


def worker(mode="NONE", steps=None, heard=True, drafter=(), config=None, **changes):
    """`heard` is whether replays can be counted on its device, and `config` changes its configuration."""
    replays = {way: sum(step.dispatch_mode == way for step in steps or ()) for way in ("full", "piecewise")}
    healthy = Worker(
        configuration=configuration(mode, **config or {}),
        loaded={},
        backends=["FLASH_ATTN"],
        drafter_backends=None,
        proposer=None,
        flash_attn_version=None,
        compiled_by="nothing",
        counters=None,
        activity=Activity(steps, list(drafter), replays if heard else None),
    )
    return replace(healthy, **changes)


def read_back(*workers, final=True, in_process=False, **counts):
    return ReadBack(list(workers), Counts(**counts), in_process, final)


def model_info(logprobs=2, vocabulary=10, **changes):
    return replace(ModelInfo("toy", "toy", False, ["ToyForCausalLM"], vocabulary, logprobs), **changes)


def trial(*workers, settings=None, config=None, reference=None, pool=None, **model):
    """What the harness gives a judge. `reference` and `pool` are the reference's two methods, as functions."""
    resolved = SimpleNamespace(model=model_info(**model))
    observation = SimpleNamespace(configuration=configuration(**config or {}), resolved=resolved)
    scorer = SimpleNamespace(score=reference, pool=pool)
    return engine._trial(Settings(**settings or {}), observation, scorer, read_back(*workers))


def batch(step="s", tokens=(1, 2), rows=None, prompt=(7,), outputs=1, cached=None, **counts):
    """The prompt [7] was sent, for two new tokens."""
    rows = [[(token, -0.5), (9, -1.5)] for token in tokens] if rows is None else rows
    output = Output(list(prompt), cached, [Completion(list(tokens), rows)])
    return Batch(step, [Request([7], 2)], [output] * outputs, Counts(**counts))


def transcript(*batches, **fields):
    return Transcript(list(batches), **fields)


def text_plan(configured=None, preempt=False):
    """The plan of the `text` workload, with prompts that are cut from the token ids 0 to 999."""
    configured = configured or configuration()
    return text.make_plan(Prompts(range(1000), configured), configured, preempt)


def score(gap=0.0, own_error=0.0, other_error=0.0):
    """What the reference makes of a healthy `batch`, at both of its positions."""
    logprobs = [(1, -0.5 - own_error), (2, -0.5 - own_error), (9, -1.5 - other_error)]
    return Score("p", [Position(-0.5 - own_error + gap, logprobs, "a", "b")] * 2)


def raised(error, cause=None):
    error.__cause__ = cause
    return incidents.describe(error)


def record(status, **fields):
    return CaseResult(**{"matrix": "m", "id": "i", "axes": {}, "status": status} | fields)


def plan_on(case, *sizes, model=None):
    """The case on a machine whose units have these sizes in GiB."""
    units = tuple(Unit(str(n), str(n), "A1", total_bytes=size and size * GIB) for n, size in enumerate(sizes))
    host = Host("python", {})
    device = registry.get(case.device, case.matrix.file.devices.get(case.device))
    hardware = Hardware(device, host, Inventory("present", units=units))
    packages = Packages("3.11", {}, {"vllm": "0.35.0"}, [], False)
    machine = SimpleNamespace(host=host, hardware=lambda _: hardware, packages=lambda _: packages)
    return make_plan(case, machine, model)


def plan(axes=None, **settings):
    """The one case of a matrix, on a machine with four cards."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.yaml")
        path.write_text(yaml.safe_dump({"axes": {"device": "cuda", **(axes or {})}, **settings}, sort_keys=False))
        (case,) = loader.load(path).cases
    return plan_on(case, 80, 80, 80, 80)
