"""Workloads of a test package. A run finds them by their entry points."""

from pathlib import Path

import pytest

from harness import Findings, Workload


class Echo(Workload):
    """Its requests do what the case's argument `echo` says, and should return [1, 2]."""

    name = "echo"
    requests = Path(__file__).with_name("vendor_requests.py")
    output = list[int]
    engine = {"seed": 7, "swap_space": 7, "cpu_offload_gb": 7}

    def is_called_for(self, settings):
        return "echo" in settings.engine

    def options(self, settings):
        if settings.engine.get("echo") == "options_lack_a_file":
            Path("absent.json").read_text()
        return settings.engine.get("echo")

    def judge(self, output, trial):
        match trial.settings.engine.get("echo"):
            case "judge_raises":
                raise ValueError("a slip of the judge")
            case "judge_lacks_a_file":
                Path("absent.json").read_text()
            case "judge_skips":
                pytest.skip("no verdict today")
            case "judge_returns_nothing":
                return None
            case "judge_measures_nan":
                return Findings(judgement={"reference": "ours", "measured": {"error": float("nan")}})
        if output != [1, 2]:
            return Findings.wrong_output(f"the echo was {output}")
        return Findings(evidence={"echoed_in": trial.configuration.dtype})
