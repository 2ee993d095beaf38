"""One engine with no harness around it, for ten_rows.py. Runs in the engine's interpreter."""

import importlib.util
import json
import sys
from pathlib import Path


def workload(llm):
    from vllm import SamplingParams

    path = Path(__file__).parents[1] / "harness/child/workload.py"
    spec = importlib.util.spec_from_file_location("workload", path)
    module = sys.modules["workload"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    config = llm.llm_engine.vllm_config
    settings = vars(config.scheduler_config) | vars(config.cache_config)
    settings |= {"max_model_len": config.model_config.max_model_len, "num_speculative_tokens": 0}
    for _, requests in module.plan(llm.get_tokenizer().encode(module.text()), settings, False).calls:
        params = [SamplingParams(temperature=0, max_tokens=r.new_tokens, ignore_eos=True, logprobs=5) for r in requests]
        llm.generate([{"prompt_token_ids": request.prompt} for request in requests], params)


if __name__ == "__main__":
    from vllm import LLM

    llm = LLM(**json.loads(sys.argv[2]))
    if sys.argv[1] == "workload":
        workload(llm)
    else:
        llm.generate(["Hello, my name is"] * 10)
