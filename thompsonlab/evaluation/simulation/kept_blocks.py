"""Finished blocks on disk, from which a repeated command goes on."""

import json
from pathlib import Path

import jax

from thompsonlab.evaluation.simulation.blocks import Job
from thompsonlab.evaluation.simulation.plan import PlayedBlock
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.tensor_file import read_tensors, write_tensors


class KeptBlocks:
    """A folder of blocks, each named by the digest of all that it depends on."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.used: set[Path] = set()
        self.earlier = set(folder.glob("*.block") if folder else ())

    def paths(self, job: Job) -> dict[int, Path]:
        """Each block's file, by its first run. None for a user's own code, which may change."""
        if self.folder is None:
            return {}
        double = jax.config.read("jax_enable_x64")
        digest = fingerprint(job.agent, job.plan, job.size, job.optimisation, double)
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
    write_tensors(path, details.pop("curves"), {"details": json.dumps(details)})


def read_block(path: Path) -> PlayedBlock | None:
    """A kept block. None if it is absent or damaged, and so has to be played."""
    try:
        curves, header = read_tensors(path)
        return PlayedBlock(curves, **json.loads(header["details"]))
    except OSError:
        return None
