"""A workload of many runs of `text` and `sampling`, each put to its own judge. They share an engine, to save builds."""

import json
import os
from pathlib import Path

from harness import Findings, Settings, Transcript, Workload
from harness.judging import registry
from harness.workloads.sampling.draws import DECISIVE_NATS


class Many(Workload):
    name = "many"
    requests = Path(__file__).with_name("many_requests.py")
    output = list[tuple[str, Transcript]]

    def options(self, settings):
        return [run_options(*each) for each in json.loads(os.environ["JUDGE_RUNS"])]

    def judge(self, output, trial):
        judged = [registry.named(name).judge(transcript, trial) for name, transcript in output]
        return Findings(evidence={"runs": list(map(verdict, judged))})


def run_options(name, seed, fault):
    workload = registry.named(name)
    options = workload.options(Settings(workload={"seed": seed}))
    return {"name": name, "requests": str(workload.requests), "options": options, "fault": fault}


def verdict(findings):
    """A run that got no verdict counts as an alarm too."""
    cause = findings.wrong or (findings.unjudged and findings.unjudged.cause)
    judgement = findings.judgement
    measures = {name: [value, judgement["tolerances"][name]] for name, value in judgement.get("measured", {}).items()}
    if fits := findings.evidence.get("draws"):
        nearest = max(fits.values(), key=lambda fit: fit["distance"] / fit["limit"])
        measures["draws"] = [nearest["distance"], nearest["limit"]]
        measures["proof of temperature"] = [DECISIVE_NATS, max(fit["log_likelihood_ratio"] for fit in fits.values())]
    alarm = cause.message if cause else findings.no_proof
    return {"alarm": alarm, "measures": measures, "weaker": judgement.get("weaker")}
