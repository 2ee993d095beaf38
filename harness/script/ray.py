"""Starts a private Ray cluster in a script that reproduces a failed test, if that test had one."""

from __future__ import annotations

import tempfile
from pathlib import Path

from harness.child.ray_cluster import ensure_cluster


def start_ray(ranks: int) -> None:
    """The script's main process later ends the cluster's processes, and removes their temporary folder."""
    ensure_cluster(Path(tempfile.mkdtemp()), ranks, head_variables={})
