"""What an output folder may contribute to a study: only the results that the study would give today."""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...runtime import mapped
from .folder import Folder, Manifest
from .identity import digest_of
from .jobs import Job
from .records import Chunk, Records, in_order

_TOLERANCE = 1e-3  # that of a lasso's estimates, which is the loosest


def resumed(folder: Folder, manifest: Manifest, jobs: Sequence[Job], share: range) -> list[Chunk]:
    """Claim the folder, and return the replicates of this `share` that it holds."""
    known = folder.begun(manifest)
    saved = [] if known is None else folder.chunks(known)
    own = []
    others = {}  # a shard checks all of its own replicates, and each scenario's last chunk of the others'
    for chunk in saved:
        if chunk.replicates.start < share.stop and chunk.replicates.stop > share.start:
            own.append(chunk)
        else:
            others[chunk.scenario] = chunk
    doubtful = [chunk for chunk in (*own, *others.values()) if chunk.digest != ""]
    mapped(operator.call, [partial(_require_unchanged, jobs[c.scenario], c, folder) for c in doubtful])
    folder.claim(manifest)
    return in_order([chunk.within(share.start, share.stop) for chunk in own], share.stop)


def _require_unchanged(job: Job, chunk: Chunk, folder: Folder) -> None:
    where = f"replicates {chunk.replicates.start} to {chunk.replicates.stop - 1} of scenario {chunk.scenario}"
    if chunk.digest is not None:
        same = digest_of(job.draw(chunk.replicates)) == chunk.digest
        reason = f"the generator no longer gives the data of {where}"
    else:  # format 1 kept no digests, and its mixed models had other tests, so the results must agree
        fresh = job.run(chunk.replicates).records
        same = fresh.keys() == chunk.records.keys() and all(_agree(fresh[k], chunk.records[k]) for k in fresh)
        reason = (
            f"an earlier jaxglmm began it, and the data, the models or their tests for {where} have changed"
        )
    if not same:
        advice = "Choose a new folder; read_study() still opens this one."
        raise ValueError(f"{folder.path} holds another study: {reason}. {advice}")


def _agree(fresh: Records, saved: Records) -> bool:
    if set(fresh.terms) != set(saved.terms):
        return False
    new, old = (np.stack([own.of_term(term) for term in fresh.terms]) for own in (fresh, saved))
    neither_finite = ~np.isfinite(new) & ~np.isfinite(old)
    return bool((np.isclose(new, old, _TOLERANCE, _TOLERANCE) | neither_finite).all())
