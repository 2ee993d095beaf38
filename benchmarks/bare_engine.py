"""One engine with no harness around it, for matrices.py. Runs in the engine's interpreter."""

import json
import sys
from pathlib import Path


def workload(llm):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from harness.child.drivers import objects
    from harness.child.readback.configuration import read_configuration
    from harness.child.workloads import prompts, text_plan

    tokens = llm.get_tokenizer().encode(prompts.prose())
    for _, requests in text_plan.plan(tokens, read_configuration(llm.llm_engine.vllm_config), preempt=False).calls:
        llm.generate([objects.prompt(each) for each in requests], [objects.params(each, 5) for each in requests])


if __name__ == "__main__":
    from vllm import LLM

    llm = LLM(**json.loads(sys.argv[2]))
    if sys.argv[1] == "workload":
        workload(llm)
    else:
        llm.generate(["Hello, my name is"] * 10)
