"""Leases units to cases, so that one case at a time uses a unit, across every process and user of the machine.

A *case* is one test, and a *unit* is one card or chip. Each unit has a lock file. A case leases the unit by locking
that file with `flock`, which the kernel releases when the last descriptor is closed, even after a crash. A case takes
all its units at once or none, so two cases cannot deadlock.

Waiting cases form a queue. Each writes a ticket file that lists the units it could use, and leaves alone any unit that
an older ticket lists. So a case that needs several units is not overtaken for ever by cases that need one.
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
# The folder is not under TMPDIR, because that differs between users and between CI jobs.
DEFAULT_FOLDER = "/tmp/vllm-matrix-locks"
POLL_SECONDS = 0.05
# A ticket that has not been touched for this long is ignored, so a process suspended by Ctrl-Z cannot block the queue.
TICKET_SECONDS = 30.0
# O_CREAT is left out, because Linux's `fs.protected_regular` refuses it for another user's file in a shared folder.
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


@dataclass(frozen=True)
class Lease:
    units: tuple[Unit, ...]
    """The leased units, in the order in which they were passed to `lease`."""
    fds: tuple[int, ...]
    """The descriptors of the locks. A process that inherits them keeps the units leased until it exits."""


@contextlib.contextmanager
def lease(
    units: Sequence[Unit],
    count: int,
    *,
    prefer: Callable[[Unit], bool] = lambda _: True,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[Lease]:
    """Wait until `count` of `units` are free, and hold the first such ones. `on_wait` is called once if it must wait.

    While `prefer` accepts at least `count` units, only those are taken, even if that means waiting. `prefer` is called
    again at every poll, so it can end the wait by raising.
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
    """Open a file in the lock folder, creating it if needed. Returns its descriptor, which is not locked yet."""
    with _in_folder() as folder:
        return _open(folder / name)


def has_lock(name: str) -> bool:
    """Whether the lock folder has a file of this name."""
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
        raise UserError(
            f"cannot lease devices in {folder}: {error}; set {FOLDER_VARIABLE} to another folder"
        ) from error


def _candidates(units: Sequence[Unit], count: int, prefer: Callable[[Unit], bool]) -> list[Unit]:
    preferred = [unit for unit in units if prefer(unit)]
    return preferred if len(preferred) >= count else preferred + [unit for unit in units if unit not in preferred]


def _take(
    folder: Path, ticket: _Ticket, candidates: Sequence[Unit], count: int, held: contextlib.ExitStack
) -> dict[Unit, int]:
    """Try once to lock `count` units, which `held` later releases. If too few are free, lock none and return {}."""
    names = {unit: f"{quote(unit.key, safe='')}.lock" for unit in candidates}
    ticket.claim(" ".join(names.values()))
    claimed_by_older = ticket.claims_ahead()
    locks: dict[Unit, int] = {}
    with contextlib.ExitStack() as taken:
        for unit, name in names.items():
            if name not in claimed_by_older and (fd := _lock(folder / name)) is not None:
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


def try_flock(fd: int, operation: int) -> bool:
    """Try to lock the file without waiting, and return whether that worked. `operation` is `LOCK_EX` or `LOCK_SH`."""
    try:
        fcntl.flock(fd, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_shared(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)


@contextlib.contextmanager
def _draft(folder: Path) -> Iterator[tuple[int, Path]]:
    """A temporary file that every user can read, whatever the umask. The caller links or renames it when ready."""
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
    """A case's place in the queue.

    The file names of tickets sort by age. The owner keeps its ticket locked, so an unlocked one was left by a process
    that died.
    """

    path: Path
    fd: int
    claimed: str = ""

    def claim(self, names: str) -> None:
        """Write the names of the lock files that this case could use, and touch the ticket so it does not expire."""
        if names != self.claimed:
            os.ftruncate(self.fd, os.pwrite(self.fd, names.encode(), 0))
            self.claimed = names
        os.utime(self.fd)

    def claims_ahead(self) -> set[str]:
        """The lock files that older tickets list. Tickets of dead processes are deleted on the way."""
        names: set[str] = set()
        for path in self.path.parent.glob("*.ticket"):
            if path.name >= self.path.name:
                continue
            # Its owner may remove the ticket at any moment, and we may not be allowed to delete another user's.
            with contextlib.suppress(OSError), os.fdopen(os.open(path, _OPEN), errors="replace") as file:
                if try_flock(file.fileno(), fcntl.LOCK_SH):
                    path.unlink()
                elif time.time() - os.fstat(file.fileno()).st_mtime < TICKET_SECONDS:
                    names.update(file.read().split())
        return names
