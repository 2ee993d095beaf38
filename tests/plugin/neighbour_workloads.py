"""Workloads that do or do not harm their neighbours on one engine. A run finds them by their entry points."""

import json
import time
from pathlib import Path

from harness import Findings, Workload


class Neighbour(Workload):
    """Its requests do what its name says, and return whether the engine still answered rightly."""

    requests = Path(__file__).with_name("neighbour_requests.py")
    output = bool

    def options(self, settings):
        return self.name

    def judge(self, output, trial):
        return Findings() if output else Findings.wrong_output("the answer was wrong")


class SlowlyJudged(Neighbour):
    """Its judge takes `judge_sleep` seconds, and then adds a line to the stand-in's trace."""

    name = "slowly_judged"

    def judge(self, output, trial):
        options = trial.settings.engine["additional_config"]
        time.sleep(options.get("judge_sleep", 0))
        with Path(options["trace"]).open("a") as file:
            print(json.dumps({"tag": options["tag"], "event": "judged", "end": time.time()}), file=file)
        return super().judge(output, trial)


def _named(name, **members):
    globals()[name] = type(name, (Neighbour,), {"name": name, **members})
    return name


NAMES = [
    *map(
        _named,
        [
            "before",
            "after",
            "crashes",
            "turned_away",
            "spoils",
            "kills_the_next",
            "logs",
            "wrong_once",
            "crashes_once",
            "spoils_the_shutdown",
        ],
    ),
    _named("adds", engine={"max_num_seqs": 4}),
    _named("refused", engine={"cpu_offload_gb": 7}),
    _named("unbuildable", engine={"additional_config": {"at": {"build": ["crash"]}}}),
]
