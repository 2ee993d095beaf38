"""One rule is changed in a copy of a real plugin, and the case that holds that rule must turn red."""

import pytest

from tests.contract import real

pytestmark = [pytest.mark.plugins, pytest.mark.slow]

# For each matrix: the case that must notice, the text to find, and what is planted in its place.
CHANGES = {
    "vacc_platform": [
        ("kv_transfer_both", "if vllm_config.kv_transfer_config:", "if False:"),
        ("fp8_prefix", "or cache_config.enable_prefix_caching)", "or False)"),
        ("bfloat16_chunked", 'cache_dtype != "auto"', 'cache_dtype.startswith("fp8")'),
        ("fp8_by_argument", "raise RuntimeError(", "raise NotImplementedError("),
        ("worker_v0_speculative", "parallel_config.sd_worker_cls =", "_ ="),
        ("worker_given", 'worker_cls == "auto"', "worker_cls"),
        ("block_size_32", " and cache_config.block_size is None", ""),
        ("mp_turned_to_spawn", '] = "spawn"', '] = "fork"'),
        ("ray_left_alone", "== 'mp'", "in ('mp', 'ray')"),
        ("pinned_memory", 'logger.warning("Pin', 'logger.info("Pin'),
        ("inference_mode", "torch.no_grad()", "torch.inference_mode()"),
    ],
    "ascend_scheduler": [
        ("budget_at_length", "tokens < self.max_model_len", "tokens <= self.max_model_len"),
        ("budget_below_length_chunked", "and not self.chunked_prefill_enabled", ""),
        ("forces_fcfs", 'scheduler_config["policy"] = "fcfs"', "pass"),
        (
            "override_with_false_zero_and_null",
            "if hasattr(ascend_scheduler_config, k",
            "if getattr(ascend_scheduler_config, k, 0",
        ),
        ("class_defaults", "cache_size = self.max_num_batched_tokens", "cache_size = self.max_model_len"),
        ("two_steps", "steps > 1", "steps > 2"),
        ("delay_negative", "delay_factor > 0", "delay_factor != 0"),
    ],
    "mooncake_pool": [
        ("true_mixed", '.lower() == "true"', ' in ("true", "True", "TRUE")'),
        ("off_lower_nvlink", "custom_mem_pool_type in SUPPORTED", "custom_mem_pool_type.upper() in SUPPORTED"),
        ("barex", "BarexAllocator.get_allocator(device)", 'BarexAllocator.get_allocator("cuda")'),
        ("nvlink_without_mooncake", "logger.warning(", "logger.error("),
        ("nvlink_class_missing", "except ImportError", "except ModuleNotFoundError"),
        ("torch_pool_fails", "except Exception", "except RuntimeError"),
    ],
}


@pytest.mark.parametrize(
    ("name", "label", "found", "planted"),
    [pytest.param(name, *change, id=f"{name}-{change[0]}") for name in CHANGES for change in CHANGES[name]],
)
def test_a_changed_rule_turns_its_case_red(project, name, label, found, planted):
    installed = real.install(project, name)
    source = installed.file.read_text()
    assert source.count(found) == 1
    installed.file.write_text(source.replace(found, planted))
    (case,) = installed.run(project, labels=[label]).results.cases
    assert case.outcome == "failed"
    # A change that only broke the file would prove nothing.
    assert case.status in ("supported", "fallback", "rejected", "wrong_output") or "planted" in case.cause.message
