"""Faults planted in real vLLM that a shared engine or a second attempt would hide.

A case chooses one with the variable `PLANTED_HIDDEN_FAULT`:

- `wrong_without_lora` distorts the logits of an engine that has no LoRA configuration.
- `wrong_once` and `crash_once` strike at the first request with a temperature, in one engine only. That engine creates
  the file that `PLANTED_MARKER` names.
"""

import os
from pathlib import Path
from types import SimpleNamespace

state = SimpleNamespace(is_wrong=False)


def register():
    fault = None if os.environ.get("PLANTED_FAULTS_OFF") else os.environ.get("PLANTED_HIDDEN_FAULT")
    if not fault:
        return
    from planted_faults import wrap
    from vllm.model_executor.models.llama import LlamaForCausalLM
    from vllm.v1.worker.cpu_model_runner import CPUModelRunner

    @wrap(CPUModelRunner, "execute_model")
    def execute_model(original, runner, step, *args, **kwargs):
        if fault == "wrong_without_lora":
            state.is_wrong = runner.vllm_config.lora_config is None
        elif any(request.sampling_params.temperature for request in step.scheduled_new_reqs) and is_first_time():
            if fault == "crash_once":
                raise RuntimeError("planted: a race was lost")
            state.is_wrong = True
        return original(runner, step, *args, **kwargs)

    @wrap(LlamaForCausalLM, "compute_logits")
    def compute_logits(original, *args, **kwargs):
        logits = original(*args, **kwargs)
        return logits * 0.5 if state.is_wrong else logits


def is_first_time():
    marker = Path(os.environ["PLANTED_MARKER"])
    if marker.exists():
        return False
    marker.touch()
    return True
