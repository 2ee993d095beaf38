"""A workload of many runs of `text` and `sampling`, each put to its own judge. They share an engine, to save builds."""

import json
import os
from pathlib import Path

from harness import Findings, Workload
from harness.child.workloads.engine import Generated
from harness.child.workloads.sampling import Sampled
from harness.run.judges.draws import DECISIVE
from harness.run.judges.sampling import Sampling
from harness.run.judges.text import Text


class Many(Workload):
    name = "many"
    requests = Path(__file__).with_name("many_requests.py")
    output = list[Generated | Sampled]

    def options(self, settings):
        return json.loads(os.environ["JUDGE_RUNS"])

    def judge(self, output, trial):
        judged = [(Sampling() if isinstance(each, Sampled) else Text()).judge(each, trial) for each in output]
        return Findings(evidence={"runs": list(map(verdict, judged))})


def verdict(findings):
    """A run that got no verdict counts as an alarm too."""
    cause = findings.wrong or (findings.unjudged and findings.unjudged.cause)
    judgement = findings.judgement
    measured = judgement.measured if judgement else {}
    measures = {name: [value, judgement.tolerances[name]] for name, value in measured.items()}
    if fits := findings.evidence.get("draws"):
        nearest = max(fits.values(), key=lambda fit: fit["distance"] / fit["limit"])
        measures["draws"] = [nearest["distance"], nearest["limit"]]
        measures["proof of temperature"] = [DECISIVE, max(fit["heed"] for fit in fits.values())]
    return {"alarm": cause and cause.message, "measures": measures, "weaker": judgement and judgement.weaker}
