"""One engine with no harness around it, for matrices.py. Runs in the engine's interpreter."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def workload(llm):
    sys.path.insert(0, str(ROOT))
    from harness.child.drivers.objects import sampling_params, vllm_prompt
    from harness.child.protocol.engine import WorkloadSpec
    from harness.child.readback.configuration import read_configuration
    from harness.child.workload_api import Prompts
    from harness.child.workload_api.loading import load_requests
    from harness.child.workload_api.prose import PROSE

    text = load_requests(WorkloadSpec("text", str(ROOT / "harness/workloads/text/plan.py"), None))
    configuration = read_configuration(llm.llm_engine.vllm_config)
    prompts = Prompts(llm.get_tokenizer().encode(PROSE, add_special_tokens=False), configuration)
    for _, requests in text.make_plan(prompts, configuration, preempt=False).batches:
        llm.generate([vllm_prompt(each) for each in requests], [sampling_params(each, 5) for each in requests])


if __name__ == "__main__":
    from vllm import LLM

    llm = LLM(**json.loads(sys.argv[2]))
    if sys.argv[1] == "workload":
        workload(llm)
    else:
        llm.generate(["Hello, my name is"] * 10)
