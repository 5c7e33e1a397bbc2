"""A study's output folder: a description, and a Parquet file for each finished chunk."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from .records import Chunk

FORMAT = 1
_DESCRIPTION = "_study.json"  # Parquet readers pass over names that start with _ or a dot
_KEY = b"jaxglmm"


@dataclass(frozen=True)
class Description:
    """What a summary needs besides the replicates."""

    identity: str
    scenarios: list[dict[str, Any]]
    truths: list[dict[str, dict[str, float]]]  # by scenario, model and term
    effects: list[str]  # the settings that the true values depend on
    selectors: list[str]  # the models that select terms
    level: float
    replicates: int


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def claim(self, description: Description) -> None:
        """Start a study here, or check that this is the one that was started."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"output must be a folder, and {self.path} is a file.")
        self.path.mkdir(parents=True, exist_ok=True)
        names = [name for name in os.listdir(self.path) if not name.startswith(".")]
        known = self.description() if names else None
        if known is not None and known.identity != description.identity:
            raise ValueError(
                f"{self.path} holds another study: its scenarios, data, models or seed differ. "
                "Choose a new folder."
            )
        if known is None or known.replicates < description.replicates:
            self._write(_DESCRIPTION, json.dumps({"format": FORMAT} | asdict(description), indent=1).encode())

    def description(self) -> Description:
        file = self.path / _DESCRIPTION
        if not file.is_file():
            raise ValueError(f"{self.path} holds no simulation study. A new study needs an empty folder.")
        try:
            stored = dict(json.loads(file.read_bytes()))
            if (version := stored.pop("format")) == FORMAT:
                return Description(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{file} is damaged: {error}.") from None
        raise ValueError(f"{self.path} has format {version}, and this version of jaxglmm reads {FORMAT}.")

    def chunks(self, identity: str) -> list[Chunk]:
        return [_read(file, identity) for file in sorted(self.path.glob("scenario*.parquet"))]

    def save(self, chunk: Chunk, identity: str) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        stamp = json.dumps({"format": FORMAT, "identity": identity, "refusals": chunk.refusals})
        table = pa.Table.from_pandas(chunk.to_frame(), preserve_index=False, nthreads=1)
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({_KEY: stamp}),
            sink,
            use_dictionary=["scenario", "model", "test", "term", "status"],
            write_page_checksum=True,
        )
        span = chunk.replicates
        self._write(f"scenario{chunk.scenario:05}-{span.start:010}-{span.stop:010}.parquet", sink.getvalue())

    def _write(self, name: str, content: Any) -> None:
        """The file appears whole or not at all."""
        draft = self.path / f".{uuid4().hex}.tmp"
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / name)
        except OSError as error:
            error.add_note(f"The chunks already in {self.path} are safe. Run the study again to resume.")
            raise
        finally:
            draft.unlink(missing_ok=True)


def _read(file: Path, identity: str) -> Chunk:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.BufferReader(file.read_bytes())
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read()
        stamp = json.loads(table.schema.metadata[_KEY])
    except (ValueError, OSError, TypeError, KeyError) as error:
        raise ValueError(f"{file} is damaged ({error}). Delete it, and run the study again.") from None
    if (stamp.get("format"), stamp.get("identity")) != (FORMAT, identity):
        raise ValueError(f"{file} belongs to another study.")
    return Chunk.from_frame(table.to_pandas(), stamp["refusals"])
