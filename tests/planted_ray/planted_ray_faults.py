"""Faults around Ray, planted in real vLLM on the simulated accelerator, for the harness's own tests.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. A case chooses its fault with
`additional_config: {fault: NAME}`.
"""

import os
import time
from pathlib import Path


def register():
    if os.environ.get("PLANTED_FAULTS_OFF"):
        return
    from simchip.platform import SimchipPlatform
    from simchip.worker import SimchipWorker

    check, load, execute = (
        SimchipPlatform.check_and_update_config,
        SimchipWorker.load_model,
        SimchipWorker.execute_model,
    )

    def check_and_update_config(config):
        check(config)
        if config.additional_config.get("fault") == "becomes_mp":
            config.parallel_config.distributed_executor_backend = "mp"

    def load_model(worker, *args, **kwargs):
        options = worker.vllm_config.additional_config
        if options.get("fault") == "refuses":
            raise NotImplementedError("planted: this worker refuses")
        load(worker, *args, **kwargs)
        if options.get("fault") == "hangs":
            Path(options["pid_file"]).write_text(str(os.getpid()))
            time.sleep(600)

    def execute_model(worker, *args, **kwargs):
        if worker.vllm_config.additional_config.get("fault") == "raises":
            raise IndexError("planted: this step fails")
        return execute(worker, *args, **kwargs)

    SimchipPlatform.check_and_update_config = staticmethod(check_and_update_config)
    SimchipWorker.load_model = load_model
    SimchipWorker.execute_model = execute_model
