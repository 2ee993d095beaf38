"""Shows a failure with vLLM alone: `python THIS_FILE`.

It exits 1 while the failure is there, 0 once it is gone, and 125 if something else goes wrong.
`run` has all that is done to the engine. The rest is copied from the code that found the failure.
"""

# Case: 'features::cudagraph_mode=FULL-compilation_mode=NONE-workload=lora-device=simchip'
# Seen: wrong_output, "two adapters and the base model: a token is 101 nats below the reference's best, and the limit is 0.05"

from __future__ import annotations

import abc
import atexit
import collections
import contextlib
import copy
import errno
import functools
import json
import math
import opcode
import os
import pickle
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass
from dataclasses import field
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

ENVIRONMENT = {
    'VLLM_NO_USAGE_STATS': '1',
    'VLLM_HOST_IP': '127.0.0.1',
    'GLOO_SOCKET_IFNAME': 'lo',
    'RAY_DISABLE_FAILURE_SIGNAL_HANDLER': '1',
    'PYTHONFAULTHANDLER': '1',
    'OMP_NUM_THREADS': '1',
    'PYTHONPATH': '/elsewhere/planted_graphs',
    'TORCHDYNAMO_DISABLE': '1',
    'VACC_PLATFORM_FILE': '/elsewhere/vacc_platform.py.txt',
    'VLLM_ENABLE_V1_MULTIPROCESSING': '0',
    'OMP_WAIT_POLICY': 'PASSIVE',
}
ARGUMENTS = {
    'dtype': 'float32',
    'enable_prefix_caching': True,
    'gpu_memory_utilization': 0.45,
    'model': '/project/models/SmolLM2-two-layers',
    'enable_lora': True,
    'max_loras': 2,
    'compilation_config': {'mode': 0, 'cudagraph_mode': 'FULL', 'cudagraph_capture_sizes': [1, 2, 4, 8, 24, 72]},
    'disable_log_stats': False,
    'max_model_len': 1024,
    'max_num_batched_tokens': 256,
    'max_num_seqs': 16,
}
# A variable that is already set keeps its value.
for name, value in ENVIRONMENT.items():
    if os.environ.setdefault(name, value) != value:
        print(f'reproduce: {name} is already set, so it has another value than in the case')


def run():
    say('build')
    driver = Offline(ARGUMENTS)
    engine = Engine(driver, configuration(), model_info(), ScriptParent())
    engine.generate('two adapters and the base model', [
        Request(prompt=[2737, 30, 334, 636, 579, 3634, 277], new_tokens=16, adapter=Adapter(model='/project/models/SmolLM2-two-layers', seed=0)),
        Request(prompt=[2737, 30, 334, 636, 579, 3634, 277], new_tokens=16),
        Request(prompt=[2737, 30, 334, 636, 579, 3634, 277], new_tokens=16, adapter=Adapter(model='/project/models/SmolLM2-two-layers', seed=1)),
    ])
    output = engine.transcript.of_step('two adapters and the base model')
    save_output(output)
    driver.close()


def judge(output):
    settings = SimpleNamespace(model=None, judge=SimpleNamespace(reference='transformers', model=None, max_gap=None, max_request_gap=None, max_logprob_error=None, mean_logprob_error=None, max_vector_error=None), speed=SimpleNamespace(threshold=0.2, batch_sizes=[1, 4, 5, 8]))
    reference = HostReference(ReferenceJob(model='/project/models/SmolLM2-two-layers', tokenizer='/project/models/SmolLM2-two-layers', trust_remote_code=False, hf_overrides={}))
    return judge_tokens(output, Trial(settings, configuration(), model_info(), reference, loaded_dtypes=['float32'], held_bytes=306179328, steps=None))


def configuration():
    return Configuration(max_model_len=1024, max_num_batched_tokens=256, max_num_seqs=16, block_size=16, cache_blocks=5461, enable_chunked_prefill=True, enable_prefix_caching=True, dtype='float32', kv_cache_dtype='auto', quantization=None, compilation_mode=0, graphs=Graphs(mode='FULL', sizes=[1, 2, 4, 8, 24, 72], decode_sizes=[1, 2, 4, 8]), drafts=0, scalars={}, tasks=['text'])


def model_info():
    return ModelInfo(folder='/project/models/SmolLM2-two-layers', tokenizer='/project/models/SmolLM2-two-layers', trust_remote_code=False, architectures=['LlamaForCausalLM'], vocabulary=4096, logprobs=5)


# From child/activation.py of vllm-matrix.
def activated(python, env):
    programs = Path(python).parent
    prefix = programs.parent
    path = env.get("PATH", os.defpath).split(os.pathsep)
    markers = {"VIRTUAL_ENV": "pyvenv.cfg", "CONDA_PREFIX": "conda-meta"}
    variable = next((name for name, marker in markers.items() if (prefix / marker).exists()), None)
    if variable is None or (env.get(variable) == str(prefix) and str(programs) in path):
        return {**env, "PATH": os.pathsep.join(dict.fromkeys([*path, str(programs)]))}
    kept = {name: value for name, value in env.items() if (variable, name) != ("VIRTUAL_ENV", "PYTHONHOME")}
    return {**kept, variable: str(prefix), "PATH": os.pathsep.join(dict.fromkeys([str(programs), *path]))}


# From child/exceptions.py of vllm-matrix.
class EngineCondition(Exception):
    pass


class RequestRefused(EngineCondition):
    pass


class CannotExercise(EngineCondition):
    pass


class EngineStalled(EngineCondition):
    pass


class UnreadableVllm(EngineCondition):
    pass


# From child/readback/optional.py of vllm-matrix.
def optional(read, *args):
    try:
        return read(*args)
    except Exception:
        return None


# From script/parents.py of vllm-matrix.
class ScriptParent:
    def record(self, action):
        pass

    def begin_step(self, name):
        pass

    def memory_in_use(self):
        return None


# From child/protocol/wire.py of vllm-matrix.
TYPES: dict[str, type[Message]] = {}


class Message:
    def __init_subclass__(cls):
        TYPES[cls.__name__] = cls


# From judging/failure.py of vllm-matrix.
class NoVerdict(Exception):
    def __init__(self, failure):
        super().__init__(failure.cause.message if failure.cause else failure.reason)
        self.failure = failure


# From judging/findings.py of vllm-matrix.
@dataclass(frozen=True)
class WrongOutput:
    message: str
    step: str | None = None
    request: int | None = None
    ratio_to_limit: float = 0
    type: str = "WrongOutput"
    phase: str = "generate"
    traceback: str | None = None
    judge: Callable[..., Findings] | None = field(default=None, compare=False)
    workload: Workload | None = field(default=None, compare=False)
    trial: Trial | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Findings:
    wrong: WrongOutput | None = None
    no_proof: str | None = None
    unjudged: Failure | None = None
    leak: str | None = None
    fallbacks: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    steps_not_run: dict[str, str] = field(default_factory=dict)
    requested: dict[str, Any] = field(default_factory=dict)
    effective: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)
    workloads: tuple[str, ...] = ()
    judgement: dict[str, Any] = field(default_factory=dict)
    speed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def wrong_output(cls, message, step=None, **details):
        return cls(wrong=WrongOutput(f"{step}: {message}" if step else message, step, **details))

    def __or__(self, other):
        return Findings(
            wrong=self.wrong or other.wrong,
            no_proof=self.no_proof or other.no_proof,
            unjudged=self.unjudged or other.unjudged,
            leak=self.leak or other.leak,
            fallbacks=tuple(dict.fromkeys(self.fallbacks + other.fallbacks)),
            unverified=tuple(dict.fromkeys(self.unverified + other.unverified)),
            steps_not_run=self.steps_not_run | other.steps_not_run,
            requested=self.requested | other.requested,
            effective=self.effective | other.effective,
            evidence=self.evidence | other.evidence,
            workloads=self.workloads + other.workloads,
            judgement=self._judgement_with(other),
            speed=self.speed | other.speed,
        )

    def _judgement_with(self, other):
        if not (self.judgement and other.judgement):
            return self.judgement or other.judgement
        kept = other.judgement if other.wrong and not self.wrong else self.judgement
        caveats = dict.fromkeys(filter(None, (self.judgement.get("weaker"), other.judgement.get("weaker"))))
        return kept | {"weaker": "; ".join(caveats) or None}


# From child/references/rounding.py of vllm-matrix.
def emulate_rounding(rounding):
    import torch
    from torch.nn import functional

    products = (functional.linear, functional.conv1d, functional.conv2d, torch.addmm, torch.matmul)
    sums = (torch.Tensor.add, torch.Tensor.add_)

    def rounded(value, dtype=rounding.dtype):
        if not (torch.is_tensor(value) and value.is_floating_point()):
            return value
        torch_dtype = getattr(torch, dtype)
        largest = torch.finfo(torch_dtype).max
        return (value * rounding.scale).clamp(-largest, largest).to(torch_dtype).to(value.dtype) / rounding.scale

    def rounded_input(value):
        is_weight = isinstance(value, torch.nn.Parameter)
        return value.to(getattr(torch, rounding.dtype)).to(value.dtype) if is_weight else rounded(value)

    class Rounded(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            if function is functional.scaled_dot_product_attention:
                cached = [rounded(each, rounding.cache_dtype) for each in args[:3]]
                return rounded(function(*cached, *args[3:], **kwargs))
            if function in products:
                return rounded(function(*map(rounded_input, args), **kwargs))
            result = function(*args, **kwargs)
            is_residual = function in sums and getattr(args[1], "shape", None) == args[0].shape
            return rounded(result) if is_residual else result

    return Rounded()


# From judging/workload.py of vllm-matrix.
@dataclass(frozen=True)
class Trial:
    settings: Settings
    configuration: Configuration
    model: ModelInfo
    reference: Reference
    loaded_dtypes: Sequence[str] = ()
    held_bytes: int | None = None
    steps: Sequence[Step] = ()


# From child/loopback.py of vllm-matrix.
_ADDRESS_OF_HOST = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1"}
_RENDEZVOUS = "torch.distributed.rendezvous"


def restrict_listeners():
    if os.environ.get("VLLM_HOST_IP") in _ADDRESS_OF_HOST:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if _RENDEZVOUS in sys.modules:
        _patch_tcp_store()
    elif (finder := SimpleNamespace(find_spec=_notice_import)) not in sys.meta_path:
        sys.meta_path.insert(0, finder)


def _notice_import(name, path=None, target=None):
    if name == _RENDEZVOUS:
        _patch_tcp_store()


@functools.cache
def _patch_tcp_store():
    store = sys.modules["torch.distributed"].TCPStore
    original = store.__init__

    def __init__(self, host_name, port, world_size=None, is_master=False, *args, **kwargs):
        needs_socket = is_master and host_name in _ADDRESS_OF_HOST and kwargs.get("master_listen_fd") is None
        if needs_socket and (listener := _listen(_ADDRESS_OF_HOST[host_name], port)):
            port = listener.getsockname()[1]
            kwargs["master_listen_fd"] = listener.detach()
        original(self, host_name, port, world_size, is_master, *args, **kwargs)

    store.__init__ = __init__


def _listen(address, port):
    try:
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return None


# From child/origin.py of vllm-matrix.
_RAISE = opcode.opmap["RAISE_VARARGS"]
_BUG_MESSAGE = re.compile(
    r"(too many|not enough) values to unpack|invalid literal for int\(\)|could not convert string to float"
    r"|is not in list|not in list$|math domain error|(arg is an empty sequence|argument is empty)"
    r"|zip\(\) argument \d+ is|could not (be )?broadcast|cannot reshape array|changed size during iteration"
)
_NEVER_REFUSALS = frozenset({"JSONDecodeError", "UnicodeError", "RecursionError"})


def is_on_purpose(explicit, message, type_names=()):
    is_a_check = not _BUG_MESSAGE.search(message) if explicit is None else explicit
    return is_a_check and _NEVER_REFUSALS.isdisjoint(type_names)


def is_explicit(error):
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        gathered = (detail.get("ctx", {}).get("error") for detail in error.errors())
        return False not in [is_explicit(each) for each in gathered if isinstance(each, BaseException)]
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not (last.tb_frame.f_code.co_names or last.tb_frame.f_code.co_consts):
        return None
    code = last.tb_frame.f_code
    return code.co_code[last.tb_lasti] == _RAISE and not in_standard_library(code.co_filename)


def in_standard_library(file):
    in_library_folder = file.startswith(str(Path(os.__file__).parent)) and "-packages/" not in file
    return in_library_folder or file.startswith("<frozen ")


# From script/main.py of vllm-matrix.
FAILURE_IS_GONE, FAILURE_IS_THERE, CANNOT_TELL = 0, 1, 125
FINISHED = "reproduce: finished"


def say(text):
    print(f"reproduce: {text}", flush=True)


def save_output(output):
    if sys.argv[2:]:
        Path(sys.argv[2]).write_bytes(pickle.dumps(output))


def main(run, symptoms=(), is_fatal=False, judge=None):
    if sys.argv[1:2] == ["engine"]:
        return run_as_child(run)
    with tempfile.TemporaryDirectory() as folder:
        output_file = Path(folder, "output.pickle")
        lines, returncode = supervise_child(output_file)
        for log in Path(folder).glob("*/ray/session_2*/logs/worker-*"):
            lines += log.read_text(errors="replace").splitlines()
        if judge and output_file.exists():
            return judge_output(judge, pickle.loads(output_file.read_bytes()))
    finished = returncode == 0 and FINISHED in lines
    seen = [] if is_fatal and finished else [line for line in lines if any(each in line for each in symptoms)]
    ending = "the engine finished" if finished else f"the engine ended early, with return code {returncode}"
    if seen:
        say(f"the failure is there: {ending}, and it printed {seen[0]!r}")
        return FAILURE_IS_THERE
    say("the failure is gone" if finished else f"{ending}, which is not the failure that this script shows")
    return FAILURE_IS_GONE if finished else CANNOT_TELL


def judge_output(judge, output):
    try:
        findings = judge(output)
    except Exception:
        traceback.print_exc()
        return CANNOT_TELL
    if measured := findings.judgement.get("measured"):
        say(f"measured {measured}, with the limits {findings.judgement['tolerances']}")
    if findings.wrong:
        for token in (findings.judgement.get("wrong") or {}).get("tokens", ()):
            say(f"got {token['text']!r}, and the reference's best is {token['best']!r}; the gap is {token['gap']:.3f}")
        say(f"WRONG: {findings.wrong.message}")
        say("the failure is there")
        return FAILURE_IS_THERE
    say(f"cannot tell: {findings.no_proof}" if findings.no_proof else "the failure is gone")
    return CANNOT_TELL if findings.no_proof else FAILURE_IS_GONE


def run_as_child(run):
    try:
        run()
    except Exception:
        if not sys.argv[2:]:
            raise
        traceback.print_exc()
        os._exit(1)
    print(FINISHED, flush=True)
    return 0


def supervise_child(output_file):
    command = [sys.executable, "-u", __file__, "engine", str(output_file)]
    env = {**activated(sys.executable, os.environ), "TMPDIR": str(output_file.parent)}
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(command, bufsize=0, env=env, start_new_session=True, **streams)
    assert child.stdout
    os.set_blocking(child.stdout.fileno(), False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, returncode = bytearray(), None
    try:
        while returncode is None:
            time.sleep(0.05)
            returncode = child.poll()
            new = child.stdout.read() or b""
            output += new
            print(new.decode(errors="replace"), end="", flush=True)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    killed = [f"killed by {each.name}" for each in signal.Signals if each == -returncode]
    return [*output.decode(errors="replace").splitlines(), *killed], returncode


# From child/inputs/adapters.py of vllm-matrix.
RANK = 8
SCALING = 2
STRENGTH = 0.1
_ADAPTED = re.compile(r"(model\.layers\.\d+\.(?:self_attn|mlp)\.(?:q|v|o|up|down)_proj)\.weight")
_SAMPLED_ROWS = 64


@functools.cache
def adapter_matrices(model, seed):
    import torch

    generator = torch.Generator().manual_seed(seed)
    found = {}
    for name, (outputs, inputs, weight_std) in sorted(_layers(model).items()):
        down = torch.randn(RANK, inputs, generator=generator) / inputs**0.5
        up = torch.randn(outputs, RANK, generator=generator) * STRENGTH * weight_std * (inputs / RANK) ** 0.5 / SCALING
        found[name] = down, up
    return found


def write_adapter(model, seed, path):
    from safetensors.torch import save_file

    layers = adapter_matrices(model, seed)
    tensors = {
        f"base_model.model.{name}.lora_{letter}.weight": matrix
        for name, pair in layers.items()
        for letter, matrix in zip("AB", pair)
    }
    targets = sorted({name.rpartition(".")[2] for name in layers})
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK * SCALING, "target_modules": targets}
    save_file(tensors, Path(path, "adapter_model.safetensors"))
    Path(path, "adapter_config.json").write_text(json.dumps(config))


@functools.cache
def adapter_folder(model, seed):
    if not _layers(model):
        raise CannotExercise("an adapter needs unquantised safetensors with Llama's layer names, such as q_proj")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_adapter(model, seed, folder)
    return folder


@contextlib.contextmanager
def applied(module, matrices):
    def add(down, up, layer, inputs, output):
        return output + SCALING * (inputs[0] @ down.T) @ up.T

    with contextlib.ExitStack() as hooks:
        for name, pair in matrices.items():
            hooks.enter_context(module.get_submodule(name).register_forward_hook(functools.partial(add, *pair)))
        yield


@functools.cache
def _layers(model):
    from safetensors import safe_open

    layers = {}
    for file in Path(model).glob("*.safetensors"):
        with safe_open(file, "pt") as weights:
            for match in filter(None, map(_ADAPTED.fullmatch, weights.keys())):
                weight = weights.get_slice(match[0])
                if weight.get_dtype() in ("F32", "F16", "BF16"):
                    outputs, inputs = weight.get_shape()
                    layers[match[1]] = outputs, inputs, float(weight[:_SAMPLED_ROWS].float().std())
    return layers


# From child/protocol/transcript.py of vllm-matrix.
@dataclass(frozen=True)
class Action(Message):
    method: Literal["generate", "pool", "abort", "sleep", "wake", "reset_prefix_cache", "llm", "refused"]
    step: str
    requests: list[Request] = field(default_factory=list)
    pooling: Pooling | None = None
    workload: str = field(default="", compare=False)


@dataclass(frozen=True)
class Batch:
    step: str
    requests: list[Request]
    outputs: list[Output]
    counts: Counts
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True)
class MemoryRelease:
    step: str
    released_bytes: int | None


@dataclass(frozen=True)
class Transcript:
    batches: list[Batch] = field(default_factory=list)
    pooling_batches: list[PoolingBatch] = field(default_factory=list)
    memory_releases: list[MemoryRelease] = field(default_factory=list)
    aborted_batches: list[AbortedBatch] = field(default_factory=list)
    steps_not_run: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)

    def of_step(self, step):
        lists = {name: value for name, value in vars(self).items() if isinstance(value, list)}
        kept: dict[str, Any] = {name: [each for each in value if each.step == step] for name, value in lists.items()}
        return replace(self, **kept)


# From child/protocol/common.py of vllm-matrix.
class Job(Message):
    module: ClassVar[str]


# From child/protocol/engine.py of vllm-matrix.
@dataclass(frozen=True)
class Graphs(Message):
    mode: str | None
    sizes: list[int]
    decode_sizes: list[int]


@dataclass(frozen=True)
class Configuration(Message):
    max_model_len: int
    max_num_batched_tokens: int
    max_num_seqs: int
    block_size: int | None
    cache_blocks: int | None
    enable_chunked_prefill: bool
    enable_prefix_caching: bool
    dtype: str
    kv_cache_dtype: str
    quantization: str | None
    compilation_mode: int | None
    graphs: Graphs
    drafts: int
    scalars: dict[str, Scalar]
    tasks: list[Task]


@dataclass(frozen=True)
class ModelInfo(Message):
    folder: str
    tokenizer: str
    trust_remote_code: bool
    architectures: list[str]
    vocabulary: int
    logprobs: int | None
    pooling_method: str | None = None
    labels: int | None = None


@dataclass(frozen=True)
class Counts(Message):
    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    preemptions: int | None = None


# From judging/reference.py of vllm-matrix.
TRANSFORMERS = "transformers float32"
NO_REFERENCE = "none needed"


@dataclass(frozen=True)
class ReferenceScores:
    reference: str
    scores: Sequence[Score]
    caveats: tuple[str, ...] = ()
    findings: Findings = field(default_factory=Findings)
    can_emulate_rounding: bool = False


class UnusableAnswer(Exception):
    pass


def checked_scores(scored, questions):
    _require_complete([len(each.positions) for each in scored.scores], [len(each.tokens) for each in questions])
    positions = (position for score in scored.scores for position in score.positions)
    _require_finite(value for each in positions for value in (each.best, *dict(each.logprobs).values()))
    return scored


def _require_complete(answered, asked):
    if answered != asked:
        raise UnusableAnswer(f"the reference was asked about {asked} tokens or texts, and answered for {answered}")


def _require_finite(numbers):
    if not all(map(math.isfinite, numbers)):
        raise UnusableAnswer("the reference gave a number that is not finite")


# From child/drivers/admission.py of vllm-matrix.
REFUSAL_TYPES = frozenset({"ValueError", "NotImplementedError", "VLLMClientError"})


def is_refusal(error):
    type_names = {base.__name__ for base in type(error).__mro__}
    return bool(type_names & REFUSAL_TYPES) and is_on_purpose(is_explicit(error), str(error), type_names)


@contextlib.contextmanager
def refused_before_a_step(engine):
    step = engine.step
    steps = []

    def counting_step(*args, **kwargs):
        steps.append(True)
        return step(*args, **kwargs)

    engine.step = counting_step
    try:
        yield
    except Exception as error:
        if is_refusal(error) and not steps:
            raise RequestRefused from error
        raise
    finally:
        engine.step = step


# From child/protocol/requests.py of vllm-matrix.
GREEDY: Arguments = {
    "temperature": 0,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "ignore_eos": True,
}


@dataclass(frozen=True)
class Adapter(Message):
    model: str
    seed: int

    def lora_name(self):
        return f"adapter-{self.seed}"

    def lora_path(self):
        return adapter_folder(self.model, self.seed)

    def applied_to(self, model):
        return applied(model, adapter_matrices(self.model, self.seed))


@dataclass(frozen=True)
class Request(Message):
    prompt: list[int]
    new_tokens: int
    sampling: Arguments = field(default_factory=dict)
    adapter: Adapter | None = None
    medium: Medium | None = None
    chat: str | None = None
    stream: bool = False
    rank: int | None = None

    def parameters(self, logprobs):
        return {**GREEDY, "max_tokens": self.new_tokens, "logprobs": logprobs, **self.sampling}


@dataclass(frozen=True)
class Completion(Message):
    tokens: list[int]
    logprobs: list[Logprobs]
    text: str = ""
    finish_reason: str | None = None


@dataclass(frozen=True)
class Output(Message):
    prompt: list[int]
    cached_tokens: int | None
    completions: list[Completion]
    prompt_logprobs: list[Logprobs] = field(default_factory=list)
    chunks: int = 1


# From child/protocol/reference.py of vllm-matrix.
REFERENCE_TOP_LOGPROBS = 20


@dataclass(frozen=True)
class ReferenceJob(Job):
    module = "reference"
    model: str
    tokenizer: str
    trust_remote_code: bool
    hf_overrides: Arguments


@dataclass(frozen=True)
class Rounding(Message):
    dtype: str
    cache_dtype: str
    scale: float = 1


@dataclass(frozen=True)
class Question(Message):
    prompt: list[int]
    tokens: list[int]
    asked: list[list[int]]
    adapter: Adapter | None = None
    medium: Medium | None = None
    rounding: Rounding | None = None


@dataclass(frozen=True)
class Position(Message):
    best: float
    logprobs: Logprobs
    text: str
    best_text: str
    log_total: float | None = None


@dataclass(frozen=True)
class Score(Message):
    prompt_end: str
    positions: list[Position]
    text: str = ""


# From child/readback/metrics.py of vllm-matrix.
GENERATED_TOKENS = "vllm:generation_tokens"
RUNNING_REQUESTS = "vllm:num_requests_running"
WAITING_REQUESTS = "vllm:num_requests_waiting"
CACHE_USAGE = "vllm:kv_cache_usage_perc"
_COUNTS_FIELDS = {
    "vllm:spec_decode_num_draft_tokens": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens": "accepted_tokens",
    "vllm:num_preemptions": "preemptions",
}


def counts_of(metrics):
    return Counts(**{field: int(metrics[name]) for name, field in _COUNTS_FIELDS.items() if name in metrics})


def metrics_of_this_process():
    def read():
        from vllm.v1.metrics.reader import get_metrics_snapshot

        totals: dict[str, float] = defaultdict(int)
        for metric in get_metrics_snapshot():
            totals[metric.name] += getattr(metric, "value", None) or getattr(metric, "count", 0)
        return dict(totals)

    return optional(read) or {}


# From child/drivers/objects.py of vllm-matrix.
def vllm_prompt(request):
    tokens = {"prompt_token_ids": list(request.prompt)}
    if request.medium is None:
        return tokens
    sound = request.medium.as_sound()
    return {"encoder_prompt": {"prompt": "", "multi_modal_data": {"audio": sound}}, "decoder_prompt": tokens}


def chat_messages(request):
    if request.medium is None:
        return [{"role": "user", "content": request.chat}]
    picture = {"type": "image_url", "image_url": {"url": request.medium.as_image_url()}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": request.chat}]}]


def sampling_params(request, logprobs):
    from vllm import SamplingParams

    parameters = request.parameters(logprobs)
    parameters.pop("cache_salt", None)
    if "logit_bias" in parameters:
        parameters["logit_bias"] = {int(token): bias for token, bias in parameters["logit_bias"].items()}
    if "structured_outputs" in parameters:
        from vllm.sampling_params import StructuredOutputsParams

        parameters["structured_outputs"] = StructuredOutputsParams(**parameters["structured_outputs"])
    return SamplingParams(**parameters)


def lora_request(request):
    if request.adapter is None:
        return None
    from vllm.lora.request import LoRARequest

    return LoRARequest(request.adapter.lora_name(), request.adapter.seed + 1, request.adapter.lora_path())


def output_from_vllm(result):
    completions = [
        Completion(list(map(int, each.token_ids)), logprob_rows(each.logprobs), each.text, each.finish_reason)
        for each in result.outputs
    ]
    cached = getattr(result, "num_cached_tokens", None)
    return Output(list(result.prompt_token_ids or ()), cached, completions, logprob_rows(result.prompt_logprobs)[1:])


def logprob_rows(rows):
    return [[(int(token), float(entry.logprob)) for token, entry in (row or {}).items()] for row in rows or ()]


# From judging/tolerances.py of vllm-matrix.
MEAN = "mean_logprob_error"
LIMIT_NAMES = ("max_gap", "max_request_gap", "max_logprob_error", MEAN)
QUANTISED = "quantised"
DEFAULT_LIMITS: dict[str, Limits] = {
    "float32": dict(zip(LIMIT_NAMES, (0.05, 0.1, 0.1, 0.02))),
    "float16": dict(zip(LIMIT_NAMES, (0.15, 0.3, 0.3, 0.04))),
    "bfloat16": dict(zip(LIMIT_NAMES, (0.75, 1.5, 1.5, 0.2))),
    QUANTISED: dict(zip(LIMIT_NAMES, (3.0, 6.0, 6.0, 0.8))),
}
STARTING_SHARE = 0.6
TIMES_THE_NOISE = 3
ROUNDING_SCALES = (1, 0.9, 0.77, 0.63)
FAR_OVER_THE_LIMIT = 4
TORCH_CACHE_DTYPES = {"fp8": "float8_e4m3fn", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}


@dataclass(frozen=True)
class Tolerance:
    base_limits: Limits
    caveats: tuple[str, ...] = ()
    starting_limits: Limits = field(default_factory=dict)
    noise: Callable[[ScoredPairs, float], Limits] | None = None

    def limits(self, pairs, are_enough):
        limits = self.base_limits | self.starting_limits
        for scale in ROUNDING_SCALES:
            if not self.noise or are_enough(limits):
                break
            noise = self.noise(pairs, scale)
            limits |= {
                name: max(limits[name], round(TIMES_THE_NOISE * noise[name], 3)) for name in self.starting_limits
            }
            if not are_enough({name: FAR_OVER_THE_LIMIT * limit for name, limit in limits.items()}):
                break
        return limits

    def with_fixed_limits(self, at_least):
        return Tolerance({name: max(limit, at_least.get(name, 0)) for name, limit in self.base_limits.items()})


def tolerance_for(trial, scored):
    rounding = rounding_of(trial.configuration, trial.loaded_dtypes) if scored.can_emulate_rounding else None
    precision = rounding.dtype if rounding else precision_of(trial)
    defaults = DEFAULT_LIMITS[precision]
    user_limits = {name: value for name in LIMIT_NAMES if (value := getattr(trial.settings.judge, name)) is not None}
    caveats = ["quantised, so the tolerances are wide"] if precision == QUANTISED else []
    if looser := [name for name, value in user_limits.items() if value > defaults[name]]:
        caveats.append(f"the matrix loosens {', '.join(looser)}")
    starting_limits = {
        name: round(STARTING_SHARE * value, 3) for name, value in defaults.items() if name not in user_limits
    }
    if not (rounding and starting_limits):
        return Tolerance(defaults | user_limits, tuple(caveats))
    noise = functools.partial(_rounding_noise, trial.reference, rounding)
    return Tolerance(defaults | user_limits, tuple(caveats), starting_limits, noise)


def precision_of(trial):
    configured = trial.configuration
    if configured.quantization or configured.kv_cache_dtype not in ("auto", configured.dtype):
        return QUANTISED
    return _coarsest_dtype(configured.dtype, *trial.loaded_dtypes)


def coarser_precisions(trial):
    configured = precision_of(trial)
    if trial.loaded_dtypes:
        return {}
    precisions = list(DEFAULT_LIMITS)
    return {
        each: f"precision: the data type could not be read, and the errors are those of {each}, not of {configured}"
        for each in precisions[precisions.index(configured) + 1 : precisions.index(QUANTISED)]
    }


def is_rounding_noise(trial, pairs, mean_error):
    rounding = rounding_of(trial.configuration, trial.loaded_dtypes)
    noise = _rounding_noise(trial.reference, rounding, pairs, ROUNDING_SCALES[0])[MEAN] if rounding else 0
    return mean_error <= TIMES_THE_NOISE * noise


def rounding_of(configured, loaded_dtypes):
    dtype = _coarsest_dtype(configured.dtype, *loaded_dtypes)
    cache = ({"auto": dtype, configured.dtype: dtype} | TORCH_CACHE_DTYPES).get(configured.kv_cache_dtype)
    return Rounding(dtype, cache) if cache and cache != "float32" and not configured.quantization else None


def _coarsest_dtype(*dtypes):
    with_limits = [dtype if dtype in DEFAULT_LIMITS else "bfloat16" for dtype in dtypes]
    return max(with_limits, key=list(DEFAULT_LIMITS).index)


def _rounding_noise(reference, rounding, pairs, scale):
    questions = [replace(sample.question(), rounding=replace(rounding, scale=scale)) for sample, _ in pairs]
    errors = []
    for question, (_, score), again in zip(questions, pairs, reference.score(questions).scores):
        for asked, exact, rounded in zip(question.asked, score.positions, again.positions):
            unmoved, moved = dict(exact.logprobs), dict(rounded.logprobs)
            judged = {*asked, *sorted(unmoved, key=unmoved.__getitem__)[-2:]}
            errors += [abs(moved[token] - unmoved[token]) for token in judged if token in moved]
    largest = max(errors)
    return dict(zip(LIMIT_NAMES, (largest, 2 * largest, largest, statistics.fmean(errors))))


# From judging/samples.py of vllm-matrix.
TIE = 1e-3
KEEP_THE_BEST_TOKEN = {
    *("temperature", "top_k", "top_p", "min_p", "seed", "n"),
    *("max_tokens", "stop", "stop_token_ids", "ignore_eos", "include_stop_str_in_output"),
    *("logprobs", "prompt_logprobs", "detokenize", "skip_special_tokens", "cache_salt"),
}
MAY_END_A_REQUEST = ("stop", "stop_token_ids", "structured_outputs")


@dataclass(frozen=True)
class Sample:
    step: str
    request: Request
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    text: str = ""
    finish_reason: str | None = None
    index: int = 0
    is_prompt: bool = False

    @property
    def is_greedy(self):
        parameters = self.request.parameters(None)
        is_neutral = parameters.pop("repetition_penalty") == 1
        is_neutral &= not any(value for name, value in parameters.items() if name not in KEEP_THE_BEST_TOKEN)
        return is_neutral and not self.is_prompt and (parameters["temperature"] == 0 or parameters["top_k"] == 1)

    def question(self):
        rows = self.logprobs or [{} for _ in self.tokens]
        biased = [int(token) for token in self.request.sampling.get("logit_bias") or ()]
        asked = [sorted({token, *row, *biased}) for token, row in zip(self.tokens, rows)]
        return Question(self.prompt, self.tokens, asked, self.request.adapter, self.request.medium)


class Malformed(Exception):
    def __init__(self, problem, step, request=None):
        super().__init__(problem)
        self.step = step
        self.request = request


def samples_of(transcript, model):
    samples = []
    requests_so_far: collections.Counter[str] = collections.Counter()
    for batch in transcript.batches:
        if len(batch.outputs) != len(batch.requests):
            raise Malformed(f"{len(batch.requests)} requests gave {len(batch.outputs)} outputs", batch.step)
        for request, output in zip(batch.requests, batch.outputs):
            samples += _samples_of_output(batch.step, requests_so_far[batch.step], request, output, model)
            requests_so_far[batch.step] += 1
    return samples


def _samples_of_output(step, index, request, output, model):
    if not output.prompt or output.prompt != (request.prompt or output.prompt):
        raise Malformed("an output does not have its own request's prompt", step)
    parameters = request.parameters(model.logprobs)
    if len(output.completions) != parameters.get("n", 1):
        raise Malformed(
            f"a request has {len(output.completions)} completions, not {parameters.get('n', 1)}", step, index
        )
    samples, flaws = [], []
    for each in output.completions:
        rows = list(map(dict, each.logprobs))
        samples.append(Sample(step, request, output.prompt, each.tokens, rows, each.text, each.finish_reason, index))
        flaws += [*_length_flaws(samples[-1]), *_token_flaws(samples[-1], parameters["logprobs"], model.vocabulary)]
    if parameters.get("prompt_logprobs") is not None:
        rows = list(map(dict, output.prompt_logprobs))
        samples.append(Sample(step, request, output.prompt[:1], output.prompt[1:], rows, index=index, is_prompt=True))
        flaws += _token_flaws(samples[-1], parameters["prompt_logprobs"], model.vocabulary)
    if flaws:
        raise Malformed(flaws[0], step, index)
    return [sample for sample in samples if sample.tokens]


def _length_flaws(sample):
    parameters = sample.request.parameters(None)
    may_end_early = not parameters["ignore_eos"] or any(map(parameters.get, MAY_END_A_REQUEST))
    most = parameters["max_tokens"]
    if not (1 if may_end_early else most) <= len(sample.tokens) <= most:
        yield f"a prompt of {len(sample.prompt)} tokens gave {len(sample.tokens)} new tokens, not {most}"


def _token_flaws(sample, logprobs, vocabulary):
    if (logprobs is not None or sample.logprobs) and len(sample.logprobs) != len(sample.tokens):
        yield f"{len(sample.tokens)} tokens came with {len(sample.logprobs)} logprobs"
    for token in (*sample.tokens, *(token for row in sample.logprobs for token in row)):
        if not 0 <= token < vocabulary:
            yield f"the token id {token} is outside the vocabulary"
    is_greedy = sample.is_greedy
    for token, row in zip(sample.tokens, sample.logprobs):
        if token not in row or len(row) < (logprobs or 0):
            yield "a generated token came without its logprobs"
        elif not all(map(math.isfinite, row.values())):
            yield f"a logprob is not finite: {list(row.values())}"
        elif is_greedy and row[token] < max(row.values()) - TIE:
            yield "greedy decoding chose a token that the engine's own logprobs do not put first"


# From child/references/language.py of vllm-matrix.
MAX_CACHED_PROMPT_TOKENS = 4096
SHORT_TOKENS = 64
BATCH_SIZE = 12
_IMAGE_MASKS = ("token_type_ids", "mm_token_type_ids")


def model_class(config):
    import transformers

    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq
    if hasattr(config, "vision_config") and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    has_remote_code = "AutoModelForCausalLM" in getattr(config, "auto_map", ())
    is_causal = has_remote_code or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal else None


def load_config(job):
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(job.model, trust_remote_code=job.trust_remote_code, **job.hf_overrides)


def score_with_texts(tokenizer, question, positions):
    text = tokenizer.decode(question.tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return Score(tokenizer.decode(question.prompt[-24:]), positions, text)


def _batches(questions):
    short: dict[object, list[int]] = {}
    lengths = [len(question.prompt) + len(question.tokens) for question in questions]
    for number in sorted(range(len(questions)), key=lengths.__getitem__):
        if questions[number].medium or lengths[number] > SHORT_TOKENS:
            yield [number]
        else:
            short.setdefault((questions[number].adapter, questions[number].rounding), []).append(number)
    for numbers in short.values():
        yield from (numbers[start : start + BATCH_SIZE] for start in range(0, len(numbers), BATCH_SIZE))


class Scorer:
    def __init__(self, job):
        from transformers import AutoTokenizer

        config, trust = load_config(job), job.trust_remote_code
        self._job = job
        self.model = model_class(config).from_pretrained(job.model, config=config, trust_remote_code=trust)
        self.model.float().eval().requires_grad_(False)
        self._tokenizer = AutoTokenizer.from_pretrained(job.tokenizer, trust_remote_code=trust)
        self._caches: dict[tuple[int, ...], Any] = {}

    def scores(self, questions):
        scores = {}
        for numbers in _batches(questions):
            batch = [questions[number] for number in numbers]
            rounded = emulate_rounding(batch[0].rounding) if batch[0].rounding else contextlib.nullcontext()
            with self.adapted(batch[0].adapter), rounded:
                logits = self._logits(batch[0]) if len(batch) == 1 else self._padded_logits(batch)
            for number, question, rows in zip(numbers, batch, logits):
                scores[number] = self._score(question, rows[-len(question.tokens) :])
        return [scores[number] for number in range(len(questions))]

    def _score(self, question, logits):
        totals = logits.logsumexp(-1)
        bests = logits.topk(REFERENCE_TOP_LOGPROBS).indices.tolist()
        positions = []
        for token, asked, best, row, total in zip(question.tokens, question.asked, bests, logits, totals):
            ids = sorted({*asked, *best})
            logprobs = list(zip(ids, (row[ids] - total).tolist()))
            texts = self._tokenizer.decode([token]), self._tokenizer.decode(best[:1])
            positions.append(Position(float(row[best[0]] - total), logprobs, *texts, float(total)))
        return score_with_texts(self._tokenizer, question, positions)

    def _logits(self, question):
        import torch

        prompt, tokens = question.prompt, question.tokens
        if question.medium:
            return self.model(**self._multimodal_inputs(torch.tensor([prompt + tokens[:-1]]), question.medium)).logits
        cache = None if question.adapter or question.rounding else self._cache_after(tuple(prompt[:-1]))
        inputs = prompt + tokens[:-1] if cache is None else prompt[-1:] + tokens[:-1]
        return self.model(torch.tensor([inputs]), past_key_values=cache, use_cache=True).logits

    def _padded_logits(self, batch):
        import torch

        inputs = [torch.tensor(question.prompt + question.tokens[:-1]) for question in batch]
        logits = self.model(torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True), use_cache=False).logits
        return [rows[: len(ids)] for ids, rows in zip(inputs, logits)]

    def _multimodal_inputs(self, ids, medium):
        processor = self._processor
        if medium.kind == "audio":
            samples, rate = medium.as_sound()
            sound = processor(samples, sampling_rate=rate, return_tensors="pt")
            return {"input_features": sound["input_features"], "decoder_input_ids": ids}
        text = processor.apply_chat_template([{"role": "user", "content": [{"type": "image"}]}], tokenize=False)
        processed = dict(processor(text=[text], images=[medium.as_image()], return_tensors="pt"))
        processed.pop("attention_mask", None)
        masks = {name: (ids == self.model.config.image_token_id).long() for name in _IMAGE_MASKS if name in processed}
        return {**processed, **masks, "input_ids": ids}

    @functools.cached_property
    def _processor(self):
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(self._job.model, trust_remote_code=self._job.trust_remote_code)

    def adapted(self, adapter):
        return adapter.applied_to(self.model) if adapter else contextlib.nullcontext()

    def _cache_after(self, prefix):
        import torch

        can_resume = not getattr(self.model, "_is_stateful", False) and not hasattr(self.model.config, "vision_config")
        if len(prefix) < SHORT_TOKENS or not can_resume:
            return None
        if prefix not in self._caches:
            while self._caches and sum(map(len, self._caches)) + len(prefix) > MAX_CACHED_PROMPT_TOKENS:
                del self._caches[next(iter(self._caches))]
            self._caches[prefix] = self.model.base_model(torch.tensor([prefix]), use_cache=True).past_key_values
        return copy.deepcopy(self._caches[prefix])


# From child/workload_api/engine.py of vllm-matrix.
MEMORY_LAG_SECONDS = 0.5


class Engine:
    def __init__(self, driver, configuration, model, parent):
        self.configuration = configuration
        self.model = model
        self.transcript = Transcript()
        self.driver = driver
        self._parent = parent
        self._step = ""

    @property
    def llm(self):
        self._parent.record(Action("llm", self._step))
        return self.driver.llm

    def tokenizer(self):
        return load_tokenizer(self.model.tokenizer, self.model.trust_remote_code)

    def step(self, name, detail=''):
        print(f"vllm-matrix: {name}: {detail}" if detail else f"vllm-matrix: {name}")
        self._parent.begin_step(name)
        self._step = name

    def generate(self, step, requests):
        routed = self.driver.route(requests)
        self._begin(Action("generate", step, routed), f"prompts of {[len(each.prompt) for each in routed]} tokens")
        before, start = counts_of(self.driver.metrics()), time.perf_counter()
        try:
            outputs = self.driver.generate(routed, self.model.logprobs)
        except RequestRefused:
            self._parent.record(Action("refused", step))
            raise
        except EngineStalled as stalled:
            raise EngineStalled(f"{stalled}; {free_blocks(self.configuration, self.driver.metrics())}") from None
        seconds = time.perf_counter() - start
        batch = Batch(step, routed, outputs, growth(before, counts_of(self.driver.metrics())), seconds)
        self.transcript.batches.append(batch)
        return batch

    def sleep(self, step):
        self._begin(Action("sleep", step))
        awake = self._parent.memory_in_use()
        self.driver.sleep()
        time.sleep(MEMORY_LAG_SECONDS)
        asleep = self._parent.memory_in_use()
        released = None if awake is None or asleep is None else awake - asleep
        self.transcript.memory_releases.append(MemoryRelease(step, released))

    def _begin(self, action, detail=''):
        self.step(action.step, detail)
        self._parent.record(action)


def free_blocks(configuration, metrics):
    if not (configuration.cache_blocks and configuration.block_size and CACHE_USAGE in metrics):
        return "the free blocks of the KV cache could not be read"
    blocks = configuration.cache_blocks - 1  # vLLM keeps one block back.
    free = max(round(blocks * (1 - metrics[CACHE_USAGE])), 0)
    return (
        f"{free:,} of the KV cache's {blocks:,} blocks are free, which hold {free * configuration.block_size:,} tokens"
    )


def growth(before, after):
    totals = {name: total for name, total in vars(after).items() if total is not None}
    return Counts(**{name: total - (getattr(before, name) or 0) for name, total in totals.items()})


@functools.cache
def load_tokenizer(path, trust_remote_code):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(path, trust_remote_code=trust_remote_code)


# From child/drivers/progress.py of vllm-matrix.
CHECK_SECONDS = 3.0
STALLED_CHECKS = 10


class ProgressWatch:
    def __init__(self, metrics, wait_for_the_step):
        self._metrics = metrics
        self._wait_for_the_step = wait_for_the_step
        self._checked = time.monotonic()
        self._stalled_checks = 0
        self._generated: float | None = None

    def is_stalled(self):
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return False
        metrics = self._metrics()
        generated_before, self._generated = self._generated, metrics.get(GENERATED_TOKENS)
        only_waits = metrics.get(WAITING_REQUESTS) and metrics.get(RUNNING_REQUESTS) == 0
        if only_waits and self._generated == generated_before:
            self._wait_for_the_step()
            self._stalled_checks += 1
        else:
            self._stalled_checks = 0
        self._checked = time.monotonic()
        return self._stalled_checks >= STALLED_CHECKS


# From judging/tokens.py of vllm-matrix.
MESSAGES = {
    "max_gap": "a token is {:.3g} nats below the reference's best",
    "max_request_gap": "a request's tokens are {:.3g} nats below the reference's best in all",
    "max_logprob_error": "a token's logprobs are {:.3g} nats from the reference's",
    MEAN: "the logprobs are {:.3g} nats from the reference's on average",
}


@dataclass(frozen=True)
class Comparison:
    sample: Sample
    score: Score
    gaps: list[float]
    errors: list[list[float]]

    def values(self):
        typical = [statistics.median_high(row) for row in self.errors if row]
        gaps = {"max_gap": max(self.gaps), "max_request_gap": sum(self.gaps)}
        return gaps | ({"max_logprob_error": max(typical)} if typical else {})

    def ratio_to_limit(self, limits):
        return max(value / limits[name] for name, value in self.values().items())

    def for_the_report(self, limits):
        tokens = []
        for position, gap, row in zip(self.score.positions, self.gaps, self.errors):
            error = statistics.median_high(row) if row else None
            wrong = gap > limits["max_gap"] or (error or 0) > limits["max_logprob_error"]
            texts = {"text": position.text, "best": position.best_text}
            tokens.append({**texts, "gap": gap, "logprob_error": error, "wrong": wrong})
        prompt = {"prompt_tokens": len(self.sample.prompt), "prompt_end": self.score.prompt_end}
        return {"step": self.sample.step, **prompt, "tokens": tokens}


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    limits: Limits
    comparisons: Sequence[Comparison]

    @property
    def step(self):
        return self.comparisons[0].sample.step

    @property
    def limit(self):
        return self.limits[self.name]

    @property
    def ratio_to_limit(self):
        return self.value / self.limit

    def message(self):
        return f"{MESSAGES[self.name].format(self.value)}, and the limit is {self.limit:g}"

    def worst(self):
        return max(self.comparisons, key=lambda comparison: comparison.ratio_to_limit(self.limits))


def measure(samples, scores, tolerance):
    by_step: dict[str, list[Comparison]] = {}
    for sample, score in zip(samples, scores):
        by_step.setdefault(sample.step, []).append(_compare(sample, score))
    measurements = []
    for comparisons in by_step.values():
        for group, values in _values_of_a_step(comparisons, tolerance.base_limits):
            limits = _limits_for(group, values, tolerance)
            measurements += [Measurement(name, value, limits, group) for name, value in values.items()]
            if not _within(values, limits):
                tolerance = tolerance.with_fixed_limits(widest_limits(measurements))
    return measurements


def widest_limits(measurements):
    return {each.name: each.limit for each in sorted(measurements, key=lambda each: each.limit)}


def _values_of_a_step(comparisons, limits):
    for comparison in sorted(comparisons, key=lambda comparison: -comparison.ratio_to_limit(limits)):
        yield [comparison], comparison.values()
    if errors := [error for comparison in comparisons for row in comparison.errors for error in row]:
        yield comparisons, {MEAN: statistics.fmean(errors)}


def _limits_for(comparisons, values, tolerance):
    pairs = [(each.sample, each.score) for each in comparisons]
    return tolerance.limits(pairs, lambda limits: _within(values, limits))


def _within(values, limits):
    return all(value <= limits[name] for name, value in values.items())


def _compare(sample, score):
    gaps, errors = [], []
    is_greedy = sample.is_greedy
    for index, token in enumerate(sample.tokens):
        position = score.positions[index]
        expected = dict(position.logprobs)
        reported = sample.logprobs[index] if sample.logprobs else {}
        gaps.append(position.best - expected[token] if is_greedy else 0)
        errors.append([abs(logprob - expected[each]) for each, logprob in reported.items() if each in expected])
    return Comparison(sample, score, gaps, errors)


# From script/references.py of vllm-matrix.
class HostReference:
    def __init__(self, job):
        self._job = job

    @functools.cached_property
    def _scorer(self):
        return Scorer(self._job)

    def score(self, questions):
        scores = self._scorer.scores(questions)
        return checked_scores(ReferenceScores(TRANSFORMERS, scores, can_emulate_rounding=True), questions)


# From child/drivers/protocol.py of vllm-matrix.
class Driver(abc.ABC):
    can_check_requests = True
    llm: Any

    @abc.abstractmethod
    def __init__(self, arguments, ranks='busy'):
        """Build the engine. `ranks` says how much work the last data-parallel rank gets."""

    @abc.abstractmethod
    def submit(self, requests, logprobs):
        """Queue the requests without waiting for them, and return their ids. Ask for `logprobs` per token."""

    @abc.abstractmethod
    def step(self):
        """Let the engine work for a moment. Returns the outputs of the requests that have finished, by id.

        An engine in this process runs one forward pass. An engine in another process does not wait for this call.
        """

    @abc.abstractmethod
    def is_busy(self):
        """Whether a submitted request has neither finished nor been aborted."""

    def generate(self, requests, logprobs):
        request_ids = self.submit(requests, logprobs)
        outputs: dict[str, Output] = {}
        watch = ProgressWatch(self.metrics, lambda: optional(self.call_workers, "check_health"))
        while self.is_busy():
            outputs.update(self.step())
            if watch.is_stalled():
                waiting = [each for request_id, each in zip(request_ids, requests) if request_id not in outputs]
                lengths = [len(each.prompt) + each.new_tokens for each in waiting]
                raise EngineStalled(f"the engine takes steps and runs nothing, while requests of {lengths} tokens wait")
        if outputs and outputs.keys().isdisjoint(request_ids):
            raise UnreadableVllm(f"it gave the requests {request_ids} other ids, such as {min(outputs)!r}")
        return [outputs[request_id] for request_id in request_ids if request_id in outputs]

    def route(self, requests):
        return list(requests)

    @abc.abstractmethod
    def sleep(self) -> None: ...

    @abc.abstractmethod
    def call_workers(self, method, *args):
        """vLLM's `collective_rpc`. Under data parallelism all workers run it, but only the first rank's reply."""

    def metrics(self):
        return metrics_of_this_process()

    @abc.abstractmethod
    def close(self):
        """Shut the engine down."""


# From judging/scoring.py of vllm-matrix.
NOTABLE_WIDENING = 1.6
WIDEST_USEFUL_MEAN = 1.5


@dataclass(frozen=True)
class ScoredSamples:
    pairs: Sequence[tuple[Sample, Score]]
    tolerance: Tolerance


def judge_tokens(transcript, trial, rules=None, controls=None):
    notes = Findings(steps_not_run=transcript.steps_not_run, evidence=transcript.evidence)
    try:
        return notes | _judge_samples(samples_of(transcript, trial.model), trial, rules, controls)
    except Malformed:
        return notes | judge_form(transcript, trial)
    except NoVerdict as no_verdict:
        return notes | Findings(unjudged=no_verdict.failure)


def judge_form(transcript, trial):
    try:
        samples_of(transcript, trial.model)
    except Malformed as flaw:
        wrong = Findings.wrong_output(str(flaw), flaw.step, request=flaw.request, judge=judge_form)
        return replace(wrong, judgement={"reference": NO_REFERENCE, "wrong_steps": [flaw.step]})
    return Findings()


def _judge_samples(samples, trial, rules, make_controls):
    if not samples:
        return Findings(no_proof="the workload generated no token")
    controls = make_controls(samples) if make_controls else ()
    scored = trial.reference.score([sample.question() for sample in (*samples, *(each.sample for each in controls))])
    scores, control_scores = scored.scores[: len(samples)], scored.scores[len(samples) :]
    tolerance = tolerance_for(trial, scored)
    measurements = measure(samples, scores, tolerance)
    fallbacks: tuple[str, ...] = ()
    if _exceeded(measurements) and (coarser := _in_a_coarser_precision(samples, trial, scored)):
        tolerance, measurements, fallbacks = coarser

    usual_mean_limit = statistics.median([each.limit for each in measurements if each.name == MEAN] or [0])
    caveats = [*scored.caveats, *tolerance.caveats]
    if trial.model.logprobs is None:
        caveats.insert(0, "this engine gives no logprobs that the reference has, so only the gaps were judged")
    if (times := usual_mean_limit / tolerance.base_limits[MEAN]) >= NOTABLE_WIDENING:
        caveats.append(f"rounding moves this model's logprobs far, so the tolerances are {times:.1f} times as wide")
    findings = Findings(judgement=_judgement(samples, measurements, scored.reference, caveats), fallbacks=fallbacks)
    findings |= scored.findings

    if exceeded := _exceeded(measurements):
        details = {"request": exceeded.worst().sample.index, "ratio_to_limit": exceeded.ratio_to_limit}
        return findings | Findings.wrong_output(exceeded.message(), exceeded.step, judge=judge_tokens, **details)
    if MEAN in tolerance.starting_limits and usual_mean_limit > WIDEST_USEFUL_MEAN:
        return findings | Findings(
            no_proof="in this data type rounding moves the model's logprobs as far as a fault would"
        )
    findings |= rules(ScoredSamples(list(zip(samples, scores)), tolerance)) if rules else _unchecked_steps(samples)
    return findings | _judge_controls(
        controls, control_scores, tolerance.with_fixed_limits(widest_limits(measurements))
    )


def _exceeded(measurements):
    return next((each for each in measurements if each.ratio_to_limit > 1), None)


def _in_a_coarser_precision(samples, trial, scored):
    scores = scored.scores[: len(samples)]
    for precision, line in coarser_precisions(trial).items() if scored.can_emulate_rounding else ():
        assumed = replace(trial, loaded_dtypes=[precision])
        tolerance = tolerance_for(assumed, scored)
        measurements = measure(samples, scores, tolerance)
        by_step = [each.comparisons for each in measurements if each.name == MEAN]
        errors = [error for step in by_step for each in step for row in each.errors for error in row]
        if _exceeded(measurements) or not errors:
            continue
        if is_rounding_noise(assumed, list(zip(samples, scores)), statistics.fmean(errors)):
            return tolerance, measurements, (line,)
    return None


def _unchecked_steps(samples):
    unchecked = [sample.step for sample in samples if not (sample.is_greedy or sample.logprobs)]
    reason = "a request that is not greedy asked for no logprobs, so its tokens were not judged"
    return Findings(steps_not_run=dict.fromkeys(unchecked, reason))


def _judge_controls(controls, scores, tolerance):
    for control, score in zip(controls, scores):
        if all(each.ratio_to_limit <= 1 for each in measure([control.sample], [score], tolerance)):
            return Findings(no_proof=f"the output would also have passed {control.description}, so it shows nothing")
    return Findings()


def _judgement(samples, measurements, reference, caveats):
    nearest = {each.name: each for each in sorted(measurements, key=lambda each: each.ratio_to_limit)}
    shown = [nearest[name] for name in LIMIT_NAMES if name in nearest]
    exceeded = [each for each in measurements if each.ratio_to_limit > 1]
    return {
        "reference": reference,
        "weaker": "; ".join(caveats) or None,
        "requests": len(samples),
        "tokens": sum(len(sample.tokens) for sample in samples),
        "measured": {each.name: round(each.value, 4) for each in shown},
        "tolerances": {each.name: each.limit for each in shown},
        "wrong_steps": list(dict.fromkeys(each.step for each in exceeded)),
        "wrong": exceeded[0].worst().for_the_report(exceeded[0].limits) if exceeded else None,
    }


# From child/drivers/offline.py of vllm-matrix.
class Offline(Driver):
    def __init__(self, arguments, ranks='busy'):
        from vllm import LLM

        self.llm = LLM(**arguments)

    def submit(self, requests, logprobs):
        is_chat = requests[0].chat is not None
        send = self.llm.chat if is_chat else self.llm.generate
        prompts = [chat_messages(request) if is_chat else vllm_prompt(request) for request in requests]
        params = [sampling_params(request, logprobs) for request in requests]
        adapters = [lora_request(request) for request in requests]
        first_id = self.llm.request_counter.counter
        self.llm._run_engine = lambda *args, **kwargs: []
        try:
            with refused_before_a_step(self.llm.llm_engine):
                finished = send(prompts, params, lora_request=adapters if any(adapters) else None, use_tqdm=False)
        finally:
            del self.llm._run_engine
        if finished:  # No step would give these outputs, and the device would be blamed for losing them.
            raise UnreadableVllm("`LLM.generate` no longer runs its requests in `_run_engine`")
        return [str(first_id + number) for number in range(len(requests))]

    def step(self):
        return {result.request_id: output_from_vllm(result) for result in self.llm.llm_engine.step() if result.finished}

    def is_busy(self):
        return bool(self.llm.llm_engine.has_unfinished_requests())

    def sleep(self):
        self.llm.sleep(level=1)

    def call_workers(self, method, *args):
        return list(self.llm.collective_rpc(method, args=args))

    def close(self):
        if core := getattr(self.llm.llm_engine, "engine_core", None):
            core.shutdown()


restrict_listeners()


if __name__ == "__main__":
    sys.exit(main(run, judge=judge))
