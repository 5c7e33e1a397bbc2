"""A study's output folder: a description, and a Parquet file for each finished chunk."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...atomic import write_atomically
from .records import Chunk

FORMAT = 2
_DESCRIPTION = "_study.json"  # Parquet readers pass over names that start with _ or a dot
_KEY = b"jaxglmm"


@dataclass(frozen=True)
class Manifest:
    """What a summary needs besides the replicates."""

    identity: str
    scenarios: list[dict[str, Any]]
    truths: list[dict[str, dict[str, float]]]  # by scenario, model and term
    effects: list[str]  # the settings that the true values depend on
    selectors: list[str]  # the models that select terms
    level: float
    replicates: int
    off_scale: list[dict[str, list[str]]]  # by scenario and model: the terms that do not estimate their truth
    format_1_identity: str | None = None  # of any chunks in that format


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def started(self) -> Manifest | None:
        """The study that is here, if any."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"output must be a folder, and {self.path} is a file.")
        names = os.listdir(self.path) if self.path.exists() else []
        return self.description() if any(not name.startswith(".") for name in names) else None

    def chunks_for(self, description: Manifest) -> list[Chunk]:
        """What is here, unless it plainly belongs to another study. Format 1 is known by its results."""
        known = self.started()
        if known is None:
            return []
        if known.identity == known.format_1_identity:
            same = json.dumps([known.scenarios, known.level]) == json.dumps(
                [description.scenarios, description.level]
            )
        else:
            same = known.identity == description.identity
        if not same:
            raise ValueError(
                f"{self.path} holds another study: its scenarios, data, models or seed differ. "
                "Choose a new folder."
            )
        return self.chunks(known)

    def claim(self, description: Manifest) -> None:
        """Start the study here, or record that it has grown."""
        known = self.started()
        if known is not None:
            if known.identity == description.identity and known.replicates >= description.replicates:
                return
            if known.identity not in (description.identity, known.format_1_identity):  # started just now
                raise ValueError(f"{self.path} holds another study. Choose a new folder.")
            replicates = max(known.replicates, description.replicates)
            description = replace(
                description, replicates=replicates, format_1_identity=known.format_1_identity
            )
        self.path.mkdir(parents=True, exist_ok=True)
        self._write(_DESCRIPTION, json.dumps({"format": FORMAT} | asdict(description), indent=1).encode())

    def description(self) -> Manifest:
        file = self.path / _DESCRIPTION
        if not file.is_file():
            raise ValueError(f"{self.path} holds no simulation study. A new study needs an empty folder.")
        try:
            stored = dict(json.loads(file.read_bytes()))
            version = stored.pop("format")
            if version == 1:
                stored |= {
                    "off_scale": [{} for _ in stored["scenarios"]],
                    "format_1_identity": stored["identity"],
                }
            if version in (1, FORMAT):
                return Manifest(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{file} is damaged: {error}.") from None
        raise ValueError(
            f"{self.path} has format {version}, and this version of jaxglmm reads up to {FORMAT}."
        )

    def chunks(self, description: Manifest) -> list[Chunk]:
        return [_read(file, description) for file in sorted(self.path.glob("scenario*.parquet"))]

    def save(self, chunk: Chunk, identity: str) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        stamp = json.dumps(
            {"format": FORMAT, "identity": identity, "refusals": chunk.refusals, "digest": chunk.digest}
        )
        table = pa.Table.from_pandas(chunk.to_frame(), preserve_index=False, nthreads=1)
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({_KEY: stamp}),
            sink,
            use_dictionary=["scenario", "model", "test", "term", "status"],
            write_page_checksum=True,
        )
        span = chunk.replicates
        self._write(
            f"scenario{chunk.scenario:05}-{span.start:010}-{span.stop:010}.parquet",
            sink.getvalue().to_pybytes(),
        )

    def _write(self, name: str, content: bytes) -> None:
        try:
            write_atomically(self.path / name, content)
        except OSError as error:
            error.add_note(f"The chunks already in {self.path} are safe. Run the study again to resume.")
            raise


def _read(file: Path, description: Manifest) -> Chunk:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.BufferReader(file.read_bytes())
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read()
        stamp = json.loads(table.schema.metadata[_KEY])
    except (ValueError, OSError, TypeError, KeyError) as error:
        raise ValueError(f"{file} is damaged ({error}). Delete it, and run the study again.") from None
    own = (FORMAT, description.identity), (1, description.format_1_identity)
    if stamp.get("identity") is None or (stamp.get("format"), stamp["identity"]) not in own:
        raise ValueError(f"{file} belongs to another study.")
    return Chunk.from_frame(table.to_pandas(), stamp["refusals"], stamp.get("digest"))
