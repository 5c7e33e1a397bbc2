"""What an output folder may contribute to a study: only the results that the study would give today."""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...runtime import mapped
from .folder import Folder, Manifest
from .jobs import Job
from .records import Chunk, Records, in_order

_TOLERANCE = 1e-3  # that of a lasso's estimates, which is the loosest


def resumed(folder: Folder, description: Manifest, jobs: Sequence[Job], share: range) -> list[Chunk]:
    """Claim the folder, and return the replicates of this `share` that it holds."""
    saved = folder.chunks_for(description)
    doubtful = [chunk for chunk in _bearing_on(share, saved) if chunk.digest != ""]
    checks = [partial(_require_unchanged, jobs[chunk.scenario], chunk, folder) for chunk in doubtful]
    mapped(operator.call, checks)
    folder.claim(description)
    return in_order([chunk.within(share.start, share.stop) for chunk in saved], share.stop)


def _bearing_on(share: range, chunks: list[Chunk]) -> list[Chunk]:
    """A shard checks all of its own replicates, and each scenario's last chunk of the other shards'."""
    own = [c for c in chunks if c.replicates.start < share.stop and c.replicates.stop > share.start]
    taken = set(map(id, own))
    others = {chunk.scenario: chunk for chunk in chunks if id(chunk) not in taken}
    return own + list(others.values())


def _require_unchanged(job: Job, chunk: Chunk, folder: Folder) -> None:
    where = f"replicates {chunk.replicates.start} to {chunk.replicates.stop - 1} of scenario {chunk.scenario}"
    advice = "Choose a new folder; read_study() still opens this one."
    if chunk.digest is not None:
        if job.digest(chunk.replicates) != chunk.digest:
            raise ValueError(
                f"{folder.path} holds another study: the generator no longer gives the data of {where}. "
                + advice
            )
        return
    # Format 1 kept no digests, and its mixed models had other tests, so the results themselves must agree.
    fresh = job.run(chunk.replicates).blocks
    if fresh.keys() != chunk.blocks.keys() or not all(_agree(fresh[k], chunk.blocks[k]) for k in fresh):
        raise ValueError(
            f"{folder.path} holds another study: an earlier jaxglmm began it, and {where} now give other "
            f"results. The data, the models or their tests have changed. {advice}"
        )


def _agree(fresh: Records, saved: Records) -> bool:
    if set(fresh.terms) != set(saved.terms):
        return False
    new, old = (np.stack([block.of_term(term) for term in fresh.terms]) for block in (fresh, saved))
    neither_finite = ~np.isfinite(new) & ~np.isfinite(old)
    return bool((np.isclose(new, old, _TOLERANCE, _TOLERANCE) | neither_finite).all())
