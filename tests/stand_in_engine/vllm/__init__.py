"""A stand-in for vLLM that starts in no time, for tests of scheduling, leases, interruptions and reports.

It proves nothing about engines: tests/engine does that on real vLLM. A case steers it through `additional_config`:
`sleep` (seconds in the build), `trace` (a file that gets a line for each build), `fail` (a status to provoke) and
`once` (a file, so that it fails only the first time). `wrong_backend` and `broken_backend` name one that gives wrong
numbers, or does not build. `runner` and `architecture` make another kind of model.
`changed` names an internal that a new release might change.
`faults.py` and `device.py` have more.
"""

import dataclasses
import json
import os
import pkgutil
import time
from pathlib import Path
from types import SimpleNamespace as Namespace

from transformers import AutoTokenizer

from . import device, faults

SamplingParams = Namespace


@dataclasses.dataclass
class CompilationConfig:
    mode: int = 0
    cudagraph_mode: object = None
    cudagraph_capture_sizes: list = None


@dataclasses.dataclass
class CacheConfig:
    cache_dtype: str = "auto"
    block_size: int = 16
    enable_prefix_caching: bool = True


class ModelConfig(Namespace):
    def get_vocab_size(self):
        return 256

    def get_head_size(self):
        return 64


@dataclasses.dataclass
class EngineArgs:
    given: dict
    attention_config: None = None
    compilation_config: None = None

    def create_engine_config(self):
        given = self.given
        options = given.get("additional_config", {})
        if options.get("fail") == "rejected" or given.get(options.get("refuses")):
            raise ValueError("the stand-in refuses")
        device.start(options)
        faults.strike("configure", options)
        model = {
            "use_mla": False,
            "model": given.get("model"),
            "tokenizer": "",
            "trust_remote_code": False,
            "max_logprobs": 20,
            "logprobs_mode": given.get("logprobs_mode", "raw_logprobs"),
            "runner_type": options.get("runner", "generate"),
            "architectures": [options.get("architecture", "StandIn")],
            "is_encoder_decoder": False,
            "is_multimodal_model": False,
            "dtype": given.get("dtype", "float32"),
        }
        config = Namespace(
            additional_config=options,
            model_config=ModelConfig(**model, max_model_len=given["max_model_len"], seed=given.get("seed", 0)),
            cache_config=CacheConfig(),
            attention_config=Namespace(backend=device.requested_backend(given)),
            parallel_config=Namespace(
                tensor_parallel_size=given.get("tensor_parallel_size", 1), pipeline_parallel_size=1
            ),
            scheduler_config=Namespace(
                enable_chunked_prefill=True,
                max_num_batched_tokens=256,
                max_num_seqs=given.get("max_num_seqs", 16),
                policy="fcfs",
                scheduler_cls="StandIn",
            ),
            compilation_config=CompilationConfig(options.get("mode", 0), Namespace(name="NONE"), []),
            speculative_config=None,
            lora_config=None,
        )
        if options.get("changed") == "configuration":
            del config.speculative_config
        return config


class ModelRunner(Namespace):
    """A model runner that is vLLM's own, by its module."""

    __module__ = "vllm.v1.worker"


def _row(previous, shift=0):
    return {(previous + shift + rank) % 256: Namespace(logprob=-0.5 - rank) for rank in range(1, 21)}


def _worker(extension, config, backend):
    options = config.additional_config
    worker = pkgutil.resolve_name(extension)()
    worker.vllm_config = config
    weight = Namespace(dtype=config.model_config.dtype, numel=lambda: 1)
    layer = Namespace(aot_compiled_fn=print if options.get("compiled") else None)
    model = Namespace(parameters=lambda: [weight], modules=lambda: [layer])
    worker.model_runner = Namespace(model=model, attn_groups=[Namespace(backend=backend)] if backend else [])
    if options.get("replays"):
        worker.execute_model = lambda scheduled: device.Graph().replay()
    if options.get("changed") in ("runner", "steps"):
        worker.model_runner = ModelRunner(model=model)
    return worker


def _next_pace():
    """The seconds that a step takes. The file has a number for each engine, and its last is for all the others."""
    if "STAND_IN_PACE" not in os.environ:
        return 0
    file = Path(os.environ["STAND_IN_PACE"])
    first, *rest = file.read_text().split()
    if rest:
        file.write_text(" ".join(rest))
    return float(first)


class LLM:
    def __init__(self, **kwargs):
        config = EngineArgs(kwargs).create_engine_config()
        self.given, self.options = kwargs, config.additional_config
        is_reference = bool(kwargs.get("max_logprobs"))
        backend = device.backend_of(config)
        if backend and backend.name == self.options.get("broken_backend"):
            raise RuntimeError("this backend does not build")
        self.shift = 3 * bool(backend and backend.name == self.options.get("wrong_backend"))
        self.worker = _worker(kwargs.get("worker_extension_cls", "types.SimpleNamespace"), config, backend)
        ending = "reference shutdown" if is_reference else "shutdown"
        core = Namespace(shutdown=lambda: faults.strike(ending, self.options))
        self.queue = []
        self.request_counter = Namespace(counter=0)
        self.llm_engine = Namespace(engine_core=core, step=self._step, has_unfinished_requests=lambda: self.queue)
        self.aborted = set()
        self.llm_engine.abort_request = self.aborted.update
        self.calls = 0
        self.pace = 0 if is_reference else _next_pace()
        self.fail = None if is_reference else self.options.get("fail")
        if self.fail and "once" in self.options:
            self.fail = None if Path(self.options["once"]).exists() else self.fail
            Path(self.options["once"]).touch()
        if not is_reference:
            self._build()

    def _build(self):
        cache = Path(os.environ.get("VLLM_CACHE_ROOT", "stand-in-cache"))
        warm = (cache / "graph").exists()
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "graph").touch()
        start = time.time()
        print("building", self.options.get("say", ""), os.environ.get("SOME_TOKEN", ""))
        self._trace(start=start, cache=str(cache), warm=warm)
        time.sleep(self.options.get("sleep", 0))
        faults.strike("build", self.options)
        self._trace(start=start, end=time.time())

    def _trace(self, **fields):
        if "trace" in self.options:
            units = os.environ.get("ACME_VISIBLE_DEVICES")
            with Path(self.options["trace"]).open("a") as file:
                print(
                    json.dumps({"pid": os.getpid(), "units": units, "tag": self.options.get("tag"), **fields}),
                    file=file,
                )

    def collective_rpc(self, method, args):
        return [getattr(self.worker, method)(*args)] * self.worker.vllm_config.parallel_config.tensor_parallel_size

    def reset_prefix_cache(self):
        pass

    def get_tokenizer(self):
        return AutoTokenizer()

    def generate(self, prompts, params, **_):
        if self.fail == "refuses_requests":
            raise ValueError("the stand-in takes no such request")
        if any(hasattr(each, "allowed_token_ids") or hasattr(each, "structured_outputs") for each in params):
            raise ValueError("the stand-in masks no tokens")
        self.queue.append((self.request_counter.counter, prompts, params))
        self.request_counter.counter += len(prompts)
        return self._step() if self.options.get("changed") == "generate" else self._run_engine()

    def _run_engine(self):
        return self.llm_engine.step()

    def _step(self):
        """One step runs a whole call of `generate`."""
        first_id, prompts, params = self.queue.pop()
        outputs = self._outputs(prompts, params)
        for number, output in enumerate(outputs, first_id):
            output.request_id, output.finished = "new-" * (self.options.get("changed") == "ids") + str(number), True
        return [output for output in outputs if output.request_id not in self.aborted]

    def _outputs(self, prompts, params):
        if self.fail == "refuses_after_a_step":
            raise ValueError("the stand-in takes no such request")
        if prompts and hasattr(params[0], "prompt_logprobs"):
            prompt = prompts[0]["prompt_token_ids"]
            rows = [_row(token, self.shift) for token in prompt[:-1]]
            return [Namespace(prompt_token_ids=prompt, outputs=[], prompt_logprobs=[None, *rows])]
        self.calls += 1
        faults.strike(f"call {self.calls}", self.options)
        faults.in_a_batch(self.given, prompts)
        if self.options.get("replays"):
            self.worker.execute_model(device.prefill_of(prompts[0]["prompt_token_ids"]))
        if self.fail == "crashed":
            raise RuntimeError(f"the stand-in crashes {self.options.get('say', '')}")
        time.sleep(self.pace and self.pace * max(each.max_tokens for each in params))
        return [self._complete(prompt["prompt_token_ids"], each) for prompt, each in zip(prompts, params, strict=True)]

    def _complete(self, prompt, params):
        tokens, rows = [], []
        for _ in range(params.max_tokens):
            rows.append(_row([*prompt, *tokens][-1], shift=self.shift + 3 * (self.fail == "wrong_output")))
            tokens.append(next(iter(rows[-1])))
        completion = Namespace(token_ids=tokens, logprobs=rows, text="", finish_reason="length")
        return Namespace(prompt_token_ids=prompt, num_cached_tokens=16, outputs=[completion], prompt_logprobs=None)


def _module(name, **members):
    device.module(f"vllm.{name}", **members)


_module("config", CompilationConfig=CompilationConfig, CacheConfig=CacheConfig)
_module("engine.arg_utils", EngineArgs=EngineArgs)
_module("entrypoints.llm")
_module("sampling_params", StructuredOutputsParams=dict)
_module("platforms", current_platform=device.platform)
_module("plugins", load_general_plugins=faults.at_import)
_module("v1.metrics.reader", get_metrics_snapshot=list)
for _package in ("v1", "v1.attention", "v1.attention.backends"):
    _module(_package)
_module("v1.attention.backends.registry", AttentionBackendEnum=device.AttentionBackendEnum)
