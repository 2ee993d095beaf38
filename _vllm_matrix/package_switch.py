"""Switches the name `harness` between our package and a package of the same name in the user's project.

A switch exchanges the entries in `sys.modules`, and so decides only what the next `import harness` gives. A module
keeps what it has already imported, so both packages work at all times. If the project has no such package, it gets
ours, with the same module objects that the plugin uses.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

NAME = "harness"
_HERE = Path(__file__).resolve().parent
_OUR_INIT = _HERE.with_name(NAME) / "__init__.py"

# Each package's modules, saved from `sys.modules` when the name was last switched away from that package.
_ours: dict[str, ModuleType] = {}
_projects: dict[str, ModuleType] = {}


def use_ours() -> contextlib.AbstractContextManager[None]:
    """A context within which `import harness` gives our package."""
    return _switched_to(_ours)


def use_projects() -> contextlib.AbstractContextManager[None]:
    """A context within which `import harness` gives the project's package, if it has one."""
    return _switched_to(_projects)


@contextlib.contextmanager
def _switched_to(modules: dict[str, ModuleType]) -> Iterator[None]:
    before = _active_modules()
    _switch_to(modules)
    try:
        yield
    finally:
        _switch_to(before)


def _switch_to(modules: dict[str, ModuleType]) -> None:
    active = _active_modules()
    if active is not modules:
        names = [name for name in list(sys.modules) if name.partition(".")[0] == NAME]
        active.clear()
        active.update({name: sys.modules.pop(name) for name in names})
        sys.modules.update(modules)
    if modules is _ours and NAME not in sys.modules:
        # Load it by its file name, because `python -m pytest` and `pythonpath` put the project first on `sys.path`.
        sys.modules[NAME] = package = importlib.util.module_from_spec(_our_spec())
        _LOADER.exec_module(package)
    # Our finder must come before pytest's assertion rewriter, which may have been put first since the last switch.
    sys.meta_path[:] = [_FINDER, *(finder for finder in sys.meta_path if finder is not _FINDER)]


def _active_modules() -> dict[str, ModuleType]:
    """`_ours` if `harness` is our package at the moment. Otherwise `_projects`, also if nothing has that name yet."""
    return _ours if _is_our_init(getattr(sys.modules.get(NAME), "__file__", None)) else _projects


def _is_our_init(file: str | None) -> bool:
    return file is not None and Path(file).resolve() == _OUR_INIT.resolve()


def _our_spec() -> ModuleSpec:
    spec = importlib.util.spec_from_file_location(NAME, _OUR_INIT, loader=_LOADER)
    assert spec is not None
    return spec


class _OurLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """Reuse our modules if they were loaded before.

        A second copy would have different classes from the plugin's.
        """
        if _ours:
            sys.modules.update(_ours)  # An import gives whatever `sys.modules` has once this returns.
        else:
            super().exec_module(module)


class _Finder:
    """Finds the project's `harness`, or else ours. Python calls it only while `sys.modules` does not have that name."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != NAME:
            return None
        # Leave out the folder that has our package. Otherwise ours would be found before a package of the project's
        # that is installed as editable, or that has no `__init__.py`.
        elsewhere = [entry for entry in sys.path if not os.access(Path(entry, _HERE.name), os.F_OK)]
        # Before Python 3.12, a finder may have only `find_module`.
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        for finder in others:
            spec = finder.find_spec(name, elsewhere)
            if spec and _has_code(spec) and not _is_our_init(spec.origin):
                return spec
        return _our_spec()


def _has_code(spec: ModuleSpec) -> bool:
    """Whether it is a real package. Python takes any folder for a namespace package, even one that has only data."""
    folders = spec.submodule_search_locations or ()
    return spec.origin is not None or any(any(Path(folder).glob("*.py")) for folder in folders)


_LOADER = _OurLoader(NAME, str(_OUR_INIT))
_FINDER = _Finder()
