"""Simchip as a device of vllm-matrix. This module runs in pytest's process, so it imports neither torch nor vLLM."""

from __future__ import annotations

from collections.abc import Sequence

from harness.devices.accelerator import Accelerator
from harness.devices.protocol import Defaults, Host, Unit
from harness.devices.survey import Absent, Broken, Row, Survey, parse, run_tool
from simchip import driver


class Simchip(Accelerator):
    name = "simchip"
    # Simchip's device type is `cpu`, so only the class name distinguishes it from vLLM's own CPU platform.
    platform = "SimchipPlatform"
    variables = (driver.VISIBLE,)
    defaults = Defaults(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        # An engine in a single process starts in half the time. Idle threads must sleep, because spinning would take
        # the host's cores from other engines.
        env={"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_WAIT_POLICY": "PASSIVE"},
    )

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        try:
            # Without -I, Python would import a folder named simchip in the working directory as the package.
            answer = run_tool([host.python, "-I", "-m", "simchip.smi"], host)
        except Broken as error:
            if "No module named 'simchip'" in str(error):
                raise Absent(f"simchip is not installed for {host.python}") from None
            raise
        return Survey(rows=parse(list[Row], answer, "simchip.smi"), driver="simulated")
