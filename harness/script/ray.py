"""Gives the script of a case that uses Ray a private cluster, as the case had."""

from __future__ import annotations

import tempfile
from pathlib import Path

from harness.child.ray_cluster import ensure_cluster


def start_ray(ranks: int) -> None:
    """The script's main process later ends the cluster's processes, and removes their temporary folder."""
    ensure_cluster(Path(tempfile.mkdtemp()), ranks, {})
