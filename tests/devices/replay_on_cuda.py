"""Run by test_hardware.py: records steps that replay real CUDA graphs, with stand-ins for the two modules of vLLM."""

import json
import sys
from types import SimpleNamespace as Namespace

import torch

from harness.child.readback.activity import StepRecorder

context = sys.modules["vllm.forward_context"] = Namespace(_forward_context=None)
sys.modules["vllm"] = Namespace()
sys.modules["vllm.platforms"] = Namespace(current_platform=Namespace(device_type="cuda"))

recorder = StepRecorder()
recorder.count_replays()
total = torch.zeros(1, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total.add_(1)
bound = graph.replay  # As vLLM's breakable graphs keep it.


def execute_model(step):
    context._forward_context = Namespace(cudagraph_runtime_mode=Namespace(name=step.mode))
    for replay in {"FULL": [graph.replay], "PIECEWISE": [bound, bound], "NONE": []}[step.mode]:
        replay()


drafter = Namespace(propose=graph.replay)
worker = Namespace(
    execute_model=execute_model, vllm_config=Namespace(speculative_config=None), model_runner=Namespace(drafter=drafter)
)
recorder.watch(worker)
for mode in ("PIECEWISE", "NONE", "FULL"):
    step = Namespace(
        mode=mode,
        scheduled_new_reqs=[Namespace(req_id=mode, num_computed_tokens=0, prompt_token_ids=[1, 2])],
        scheduled_cached_reqs=Namespace(req_ids=[], num_computed_tokens=[]),
        scheduled_spec_decode_tokens={},
        num_scheduled_tokens={mode: 2},
    )
    worker.execute_model(step)
drafter.propose()
activity = recorder.report()
print(json.dumps([[step.dispatch_mode for step in activity.steps], activity.drafter, activity.replays, total.item()]))
