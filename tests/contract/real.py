"""The three plugins whose rules the shipped contract matrices hold, as their real code is installed here."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.matrix import loader
from scripts import engines
from tests.contract import environments, stand_ins

VACC_FILE = "VACC_PLATFORM_FILE"
MOONCAKE_POOL_FILE = "sglang/srt/disaggregation/mooncake/utils.py"
_PACKAGED = {
    "ascend_scheduler": ("ascend", "vllm_ascend/core/schedule_config.py"),
    "mooncake_pool": ("sglang", MOONCAKE_POOL_FILE),
}
MATRICES = ("vacc_platform", *_PACKAGED)


@dataclass
class Installed:
    matrix: Path
    python: Path
    file: Path
    """A copy of the file under test, in a copy of its package that comes first on the path."""

    def run(self, project, *arguments, labels=()):
        cases = [case for case in loader.load(self.matrix).cases if set(labels) & set(case.axes.values())]
        selected = [f"{self.matrix}::{case.id}" for case in cases] or [self.matrix]
        return project.run(*selected, f"--matrix-python={self.python}", *arguments)


def vacc_source():
    if not os.environ.get(VACC_FILE):
        pytest.skip(f"VACC IS NOT TESTED: its package is closed, so set {VACC_FILE} to the path of its platform file")
    return Path(os.environ[VACC_FILE]).read_text()


def install(project, name, environment=None):
    folder = project.root / "site"
    project.env["PYTHONPATH"] = str(folder)
    matrix = loader.shipped() / f"{name}.yaml"
    if name == "vacc_platform":
        stand_ins.around_vacc_platform(folder, vacc_source())
        return Installed(matrix, engines.engine(environment or "oldest"), folder / "stand_in_vendor/platform.py")
    default, relative = _PACKAGED[name]
    python = environments.interpreter(environment or default)
    return Installed(matrix, python, copy_for_editing(engines.site_packages(python), relative, folder))


def link_package(site, package, folder):
    """Give `folder` a package whose files are links to those in `site`. Returns the package's new folder."""
    return shutil.copytree(site / package, folder / package, copy_function=os.symlink)


def copy_for_editing(site, relative, folder):
    """Give `folder` a package from `site`, in which the file `relative` is a real copy. Returns that file."""
    link_package(site, Path(relative).parts[0], folder)
    (folder / relative).unlink()
    return shutil.copy2(site / relative, folder / relative)
