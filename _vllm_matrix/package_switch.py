"""Lets our package and a project's take turns under the name `harness`.

A module keeps what it has imported, so both packages go on working at all times. A turn decides only what the next
`import harness` gives. A project that has no such package gets ours, as the very modules that the plugin uses.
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

# Each package's modules, as `sys.modules` had them when its last turn ended.
_ours: dict[str, ModuleType] = {}
_projects: dict[str, ModuleType] = {}


def use_ours() -> contextlib.AbstractContextManager[None]:
    """Within this, `harness` is our package."""
    return _switched_to(_ours)


def use_projects() -> contextlib.AbstractContextManager[None]:
    """Within this, `harness` is the project's package, if it has one."""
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
        # By its file, since `python -m pytest` and `pythonpath` put the project first on the path.
        sys.modules[NAME] = package = importlib.util.module_from_spec(_our_spec())
        _LOADER.exec_module(package)
    # Ahead of pytest's assertion rewriter, which may have been put first since the last turn.
    sys.meta_path[:] = [_FINDER, *(finder for finder in sys.meta_path if finder is not _FINDER)]


def _active_modules() -> dict[str, ModuleType]:
    """Whose turn it is. While nothing has the name, it is the project's."""
    return _ours if _is_our_init(getattr(sys.modules.get(NAME), "__file__", None)) else _projects


def _is_our_init(file: str | None) -> bool:
    return file is not None and Path(file).resolve() == _OUR_INIT.resolve()


def _our_spec() -> ModuleSpec:
    spec = importlib.util.spec_from_file_location(NAME, _OUR_INIT, loader=_LOADER)
    assert spec is not None
    return spec


class _OurLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """A second copy of our package would have other classes than the plugin's, so lend the first."""
        if _ours:
            sys.modules.update(_ours)  # An import gives whatever `sys.modules` has once this returns.
        else:
            super().exec_module(module)


class _Finder:
    """Asked only while nobody holds the name. It finds the project's package, or else ours."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != NAME:
            return None
        # Ours would win over a package that is installed as editable, or that has no `__init__.py`.
        elsewhere = [entry for entry in sys.path if not os.access(Path(entry, _HERE.name), os.F_OK)]
        # Before Python 3.12, a finder may have only `find_module`.
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        for finder in others:
            spec = finder.find_spec(name, elsewhere)
            if spec and _has_code(spec) and not _is_our_init(spec.origin):
                return spec
        return _our_spec()


def _has_code(spec: ModuleSpec) -> bool:
    """Any folder passes for a namespace package, be it one of data or a virtual environment."""
    folders = spec.submodule_search_locations or ()
    return spec.origin is not None or any(any(Path(folder).glob("*.py")) for folder in folders)


_LOADER = _OurLoader(NAME, str(_OUR_INIT))
_FINDER = _Finder()
