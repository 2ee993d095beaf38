"""Lets vLLM 0.11.0 speculate on the CPU, which its runner asserts against.

Two things are missing there: the sampler needs Triton, and the decode kernel takes only one token of a request.
The scheduler, the n-gram proposer, the model and the metrics stay vLLM's own.
"""


def enable(runner_class):
    from vllm.v1.attention.backends.cpu_attn import TorchSDPAMetadataBuilderV1
    from vllm.v1.sample import rejection_sampler
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner

    build_base, build = GPUModelRunner.__init__, runner_class.__init__

    def build_base_and_hide(runner, *args):
        build_base(runner, *args)
        runner.speculative_config = None

    def build_and_reveal(runner, config, device):
        build(runner, config, device)
        runner.speculative_config = config.speculative_config

    GPUModelRunner.__init__, runner_class.__init__ = build_base_and_hide, build_and_reveal
    rejection_sampler.rejection_greedy_sample_kernel = GreedyKernel()
    TorchSDPAMetadataBuilderV1.reorder_batch = send_all_to_the_prefill_kernel


def send_all_to_the_prefill_kernel(builder, batch, _):
    builder.num_prompt_req = batch.num_reqs


class GreedyKernel:
    def __getitem__(self, grid):
        return self.accept

    def accept(self, output, ends, drafts, best, bonus, *_, **__):
        """Keep the model's own tokens up to the first draft that differs, and the bonus token if none does."""
        start = 0
        for row, end in enumerate(ends.tolist()):
            tokens = [*best[start:end].tolist(), int(bonus[row])]
            agreed = [a == b for a, b in zip(drafts[start:end].tolist(), tokens, strict=False)]
            for position in range([*agreed, False].index(False) + 1):
                output[row, position] = tokens[position]
            start = end
