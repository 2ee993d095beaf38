"""Runs mutmut, and holds what survives against the explanations in tests/unit/survivors.yaml.

With `--survivors` it tries only the mutants that the last run left, which is enough after adding a test.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from mutmut.mutation.diff_apply import get_diff_for_mutant
from mutmut.stats import status_by_exit_code

COPY = Path("mutants")
EXPLAINED = Path("tests/unit/survivors.yaml")
LEAST_KILLED = 0.95


def results() -> dict[str, str]:
    files = sorted(COPY.rglob("*.py.meta"))
    codes = {name: code for file in files for name, code in json.loads(file.read_text())["exit_code_by_key"].items()}
    return {name: status_by_exit_code[code] for name, code in codes.items()}


def survivors() -> list[str]:
    """A timeout is no kill: on a busy machine any mutant may have one."""
    return [name for name, status in results().items() if status != "killed"]


def described(mutant: str) -> tuple[str, str]:
    """Its function and its changed text. mutmut's own name has a number, which any edit of the function shifts."""
    function = re.sub(r"^harness\.(run\.)?|(?<=\.)x[_ǁ]|__mutmut_\d+$", "", mutant).replace("ǁ", ".")
    changes = get_diff_for_mutant(mutant).splitlines()[2:]
    added, removed = (" ".join(line[1:].strip() for line in changes if line.startswith(sign)) for sign in "+-")
    return function, added or f"without {removed}"


def problems(left: list[str]) -> list[str]:
    explanations = yaml.safe_load(EXPLAINED.read_text())
    explained = {(function, text) for function, reasons in explanations.items() for text in reasons if reasons[text]}
    found = {mutant: described(mutant) for mutant in left}
    unexplained = [f"Survived: {name}\n  {': '.join(key)}" for name, key in found.items() if key not in explained]
    stale = [f"Explained, but no survivor: {': '.join(key)}" for key in sorted(explained - set(found.values()))]
    return unexplained + stale


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--survivors", action="store_true")
    chosen = survivors() if parser.parse_args().survivors else []
    if not chosen:
        # mutmut would keep its verdicts, even those of a test that has since been weakened.
        shutil.rmtree(COPY, ignore_errors=True)
    # Before any mutant, this checks that the tests pass, and that they fail once the copy is broken.
    if failed := subprocess.run([sys.executable, "-m", "mutmut", "run", "--max-children=1", *chosen]).returncode:
        return failed
    total, left = len(results()), survivors()
    complaints = problems(left)
    share = 1 - len(left) / total
    score = f"Killed {total - len(left)} of {total} mutants: {share:.1%}. At least {LEAST_KILLED:.0%} must be."
    print(*complaints, score, sep="\n")
    return int(bool(complaints) or share < LEAST_KILLED)


if __name__ == "__main__":
    sys.exit(main())
