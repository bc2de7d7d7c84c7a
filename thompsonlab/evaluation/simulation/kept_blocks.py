"""Finished blocks on disk, from which a repeated command goes on."""

import json
from pathlib import Path

import jax
import numpy as np
import safetensors
import safetensors.numpy

from thompsonlab.evaluation.simulation.blocks import Job
from thompsonlab.evaluation.simulation.plan import PlayedBlock
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.storage import replacing


class KeptBlocks:
    """A folder of blocks, each named by the digest of all that it depends on."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.used: set[Path] = set()

    def paths(self, job: Job) -> dict[int, Path]:
        """Each block's file, by its first run. None for a user's own code, which may change."""
        if self.folder is None:
            return {}
        digest = fingerprint(
            job.agent, job.plan, job.size, job.optimisation, jax.config.read("jax_enable_x64")
        )
        paths = {first: self.folder / f"{digest}-{first}.block" for first in job.firsts if digest}
        self.used.update(paths.values())
        return paths

    def prune(self) -> None:
        """Delete the blocks of earlier commands that this one had no use for."""
        for path in set(self.folder.glob("*.block") if self.folder else ()) - self.used:
            path.unlink(missing_ok=True)


def write_block(path: Path, block: PlayedBlock) -> None:
    """Keep a block."""
    details = block._asdict()
    curves = {name: np.ascontiguousarray(part) for name, part in details.pop("curves").items()}
    with replacing(path) as scratch:
        safetensors.numpy.save_file(curves, scratch, {"details": json.dumps(details)})


def read_block(path: Path) -> PlayedBlock | None:
    """A kept block. None if it is absent or damaged, and so has to be played."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            details = json.loads(file.metadata()["details"])
        return PlayedBlock(safetensors.numpy.load_file(path), **details)
    except (OSError, safetensors.SafetensorError):
        return None
