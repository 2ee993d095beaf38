"""Faults planted where real vLLM moves data between engines or ranks, for the harness's own tests.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. A case chooses its fault with the variable
`PLANTED_FAULT`, and `PLANTED_FAULTS_OFF` takes it away.
"""

import ctypes
import functools
import os
import signal
import threading
import time
from pathlib import Path


def wrap(owner, name):
    def decorate(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return decorate


def register():
    if not os.environ.get("PLANTED_FAULTS_OFF") and os.environ.get("PLANTED_FAULT", "none") != "none":
        globals()[os.environ["PLANTED_FAULT"]]()


def nixl_scheduler():
    from vllm.distributed.kv_transfer.kv_connector.v1.nixl.pull_scheduler import NixlPullConnectorScheduler

    return NixlPullConnectorScheduler


def mooncake_worker():
    from vllm.distributed.kv_transfer.kv_connector.v1.mooncake.mooncake_connector import MooncakeConnectorWorker

    return MooncakeConnectorWorker


def nixl_worker():
    from vllm.distributed.kv_transfer.kv_connector.v1.nixl.pull_worker import NixlPullConnectorWorker

    return NixlPullConnectorWorker


def offering(change):
    """The prefill engine names other blocks than those that have the prompt's cache."""

    @wrap(nixl_scheduler(), "request_finished")
    def request_finished(original, scheduler, request, block_ids):
        holds, params = original(scheduler, request, block_ids)
        if holds:
            is_partial = request.num_prompt_tokens % scheduler.block_size
            params["remote_block_ids"] = [change(list(group), is_partial) for group in params["remote_block_ids"]]
        return holds, params


def shifted_block():
    offering(lambda blocks, is_partial: [*blocks[:1], *blocks[:1], *blocks[2:]] if len(blocks) > 2 else blocks)


def lost_partial_block():
    offering(lambda blocks, is_partial: [*blocks[:-1], 0] if is_partial and len(blocks) > 1 else blocks)


def done_too_early():
    @wrap(mooncake_worker(), "_send_blocks")
    def _send_blocks(original, *args):
        threading.Timer(0.2, original, args).start()
        return 0


def silent_recompute():
    """The decode engine tells the other to free its blocks, and computes the prompt itself."""

    @wrap(nixl_scheduler(), "get_num_new_matched_tokens")
    def get_num_new_matched_tokens(original, *args):
        return 0, False


def blocks_kept_after_an_abort():
    @wrap(nixl_scheduler(), "request_finished")
    def request_finished(original, scheduler, request, block_ids):
        if (request.kv_transfer_params or {}).get("do_remote_prefill"):
            return False, None
        return original(scheduler, request, block_ids)

    nixl_worker()._reap_expired_send_leases = lambda *args: None


def in_mid_transfer(action):
    """The action runs in the decode engine, just after it has begun to read its second request's cache."""
    reads = []

    def read(original, *args):
        original(*args)
        reads.append(None)
        if len(reads) == 2:
            action()

    wrap(nixl_worker(), "_read_blocks_for_req")(read)
    wrap(mooncake_worker(), "receive_kv")(read)


def decode_killed():
    in_mid_transfer(lambda: os.kill(os.getpid(), signal.SIGKILL))


def prefill_killed():
    import multiprocessing

    # The harness notes each call of `os.kill`, and takes that for the engine stopping its own worker.
    in_mid_transfer(lambda: ctypes.CDLL(None).kill(multiprocessing.active_children()[0].pid, signal.SIGKILL))


def paused():
    """The test then looks at the ports, and kills pytest."""

    def pause():
        Path(os.environ["PLANTED_MARKERS"], str(os.getpid())).touch()
        time.sleep(600)

    in_mid_transfer(pause)


def stale_offloaded_block():
    """Each block is stored as it was before the step that filled it: all zeros, or an earlier request's."""
    from simchip.offloading import Copier

    @wrap(Copier, "submit_store")
    def submit_store(original, copier, *args, **kwargs):
        before = dict(copier.pages)
        result = original(copier, *args, **kwargs)
        for key in sorted(copier.pages.keys() - before.keys())[:1]:
            copier.pages[key] = next(iter(before.values()), bytes(len(copier.pages[key])))
        return result


def missing_all_reduce():
    from vllm.model_executor.layers import linear

    linear.tensor_model_parallel_all_reduce = lambda partial: partial


def experts_on_the_wrong_rank():
    """Each rank loads its own experts, and then takes itself for the holder of the other rank's."""
    from vllm.model_executor.model_loader.base_loader import BaseModelLoader

    @wrap(BaseModelLoader, "load_model")
    def load_model(original, *args, **kwargs):
        model = original(*args, **kwargs)
        tables = (getattr(module, "expert_map", None) for module in model.modules())
        for table in {table.data_ptr(): table for table in tables if table is not None}.values():
            table.copy_(table.roll(len(table) // 2))
        return model
