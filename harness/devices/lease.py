"""Leases: one case at a time on a unit, across every process and user of the machine.

A unit is held by a `flock` on its file, which the kernel drops when the last descriptor closes. Nobody waits while
holding a unit, so there is no deadlock. Each waiter publishes a ticket that names the units it could use, and takes
none that an older ticket names, so a case that needs several units is not overtaken by cases that need one.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from harness.devices.protocol import Unit
from harness.errors import UserError

FOLDER_VARIABLE = "VLLM_MATRIX_LOCK_DIR"
# Not under TMPDIR, which differs between users and between CI jobs.
DEFAULT_FOLDER = "/tmp/vllm-matrix-locks"
POLL_SECONDS = 0.05
# A waiter that is suspended, as by Ctrl-Z, stops holding up the queue after this long.
TICKET_SECONDS = 30.0
# No O_CREAT: `fs.protected_regular` refuses it on another user's file in a shared folder.
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


@dataclass(frozen=True)
class Lease:
    units: tuple[Unit, ...]
    """In the order in which they were offered."""
    fds: tuple[int, ...]
    """The locks. A process that inherits them keeps the units leased until it exits."""


@contextlib.contextmanager
def lease(
    units: Sequence[Unit],
    count: int,
    *,
    prefer: Callable[[Unit], bool] = lambda _: True,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[Lease]:
    """Hold the first `count` free ones of `units`, all or none. Calls `on_wait` once if it has to wait.

    While `prefer` accepts enough units, only those are taken, even if that means waiting. It is asked at every try.
    """
    if not 0 < count <= len(units):
        raise ValueError(f"cannot lease {count} of {len(units)} units")
    with contextlib.ExitStack() as held:
        with _in_folder() as folder, _ticket(folder) as ticket:
            waiting = False
            while not (locks := _take(folder, ticket, _candidates(units, count, prefer), count, held)):
                if not waiting:
                    on_wait()
                waiting = True
                time.sleep(POLL_SECONDS)
        yield Lease(tuple(unit for unit in units if unit in locks), tuple(locks.values()))


def open_lock(name: str) -> int:
    """A file beside those of the units, not yet locked."""
    with _in_folder() as folder:
        return _open(folder / name)


def has_lock(name: str) -> bool:
    return os.path.lexists(_folder() / name)


def _folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER)


@contextlib.contextmanager
def _in_folder() -> Iterator[Path]:
    folder = _folder()
    try:
        _make_shared(folder)
        yield folder
    except OSError as error:
        raise UserError(f"cannot lease devices in {folder}: {error}; {FOLDER_VARIABLE} moves the locks") from error


def _candidates(units: Sequence[Unit], count: int, prefer: Callable[[Unit], bool]) -> list[Unit]:
    preferred = [unit for unit in units if prefer(unit)]
    return preferred if len(preferred) >= count else preferred + [unit for unit in units if unit not in preferred]


def _take(
    folder: Path, ticket: _Ticket, candidates: Sequence[Unit], count: int, held: contextlib.ExitStack
) -> dict[Unit, int]:
    """Lock `count` units and hand them to `held`, or lock none."""
    names = {unit: f"{quote(unit.key, safe='')}.lock" for unit in candidates}
    ticket.claim(" ".join(names.values()))
    promised = ticket.claims_ahead()
    locks: dict[Unit, int] = {}
    with contextlib.ExitStack() as taken:
        for unit, name in names.items():
            if name not in promised and (fd := _lock(folder / name)) is not None:
                taken.callback(os.close, fd)
                locks[unit] = fd
                if len(locks) == count:
                    held.push(taken.pop_all())
                    return locks
    return {}


def _open(path: Path) -> int:
    if not os.path.lexists(path):
        with _draft(path.parent) as (_, draft), contextlib.suppress(FileExistsError):
            os.link(draft, path)
    return os.open(path, _OPEN)


def _lock(path: Path) -> int | None:
    fd = _open(path)
    if try_flock(fd, fcntl.LOCK_EX):
        return fd
    os.close(fd)
    return None


def try_flock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_shared(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)


@contextlib.contextmanager
def _draft(folder: Path) -> Iterator[tuple[int, Path]]:
    """A new file that every user can read, whatever the umask, to prepare before it gets its real name."""
    fd, name = tempfile.mkstemp(dir=folder, suffix=".draft")
    try:
        os.fchmod(fd, 0o644)
        yield fd, Path(name)
    finally:
        os.close(fd)
        Path(name).unlink(missing_ok=True)


@contextlib.contextmanager
def _ticket(folder: Path) -> Iterator[_Ticket]:
    with _draft(folder) as (fd, draft):
        fcntl.flock(fd, fcntl.LOCK_EX)
        path = draft.rename(folder / f"{time.time_ns():020}-{draft.stem}.ticket")
        try:
            yield _Ticket(path, fd)
        finally:
            path.unlink(missing_ok=True)


@dataclass
class _Ticket:
    """A place in the queue. Names sort by age, and a ticket whose lock is free has lost its owner."""

    path: Path
    fd: int
    claimed: str = ""

    def claim(self, names: str) -> None:
        if names != self.claimed:
            os.ftruncate(self.fd, os.pwrite(self.fd, names.encode(), 0))
            self.claimed = names
        os.utime(self.fd)

    def claims_ahead(self) -> set[str]:
        names: set[str] = set()
        for path in self.path.parent.glob("*.ticket"):
            if path.name >= self.path.name:
                continue
            # The ticket may be withdrawn just now, and another user's cannot be deleted.
            with contextlib.suppress(OSError), os.fdopen(os.open(path, _OPEN), errors="replace") as file:
                if try_flock(file.fileno(), fcntl.LOCK_SH):
                    path.unlink()
                elif time.time() - os.fstat(file.fileno()).st_mtime < TICKET_SECONDS:
                    names.update(file.read().split())
        return names
