"""A study's output folder: a manifest, and a Parquet file for each finished chunk."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa

from ...atomic import write_atomically
from .labels import Label
from .records import KEYS, Chunk

FORMAT = 2
_MANIFEST = "_study.json"  # Parquet readers pass over names that start with _ or a dot
_KEY = b"jaxglmm"


@dataclass(frozen=True)
class Manifest:
    """What a summary needs besides the replicates."""

    identity: str
    scenarios: list[dict[str, Label]]
    truths: list[dict[str, dict[str, float]]]  # by scenario, model and term
    effects: list[str]  # the settings that the true values depend on
    selectors: list[str]  # the models that select terms
    level: float
    replicates: int
    off_scale: list[dict[str, list[str]]]  # by scenario and model: the terms that do not estimate their truth
    format_1_identity: str | None = None  # of any chunks in that format


class Folder:
    """Reads and writes one study's files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def begun(self, manifest: Manifest) -> Manifest | None:
        """The manifest here, or None if the folder is empty. Another study's is refused.

        Format 1 has no identity to compare, so only its results can show that it is the same study.
        """
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"output must be a folder, and {self.path} is a file.")
        if not self.path.exists() or all(name.startswith(".") for name in os.listdir(self.path)):
            return None
        known = self.manifest()
        same = known.identity == manifest.identity
        if known.identity == known.format_1_identity:
            same = known.level == manifest.level and json.dumps(known.scenarios) == json.dumps(
                manifest.scenarios
            )
        if not same:
            raise ValueError(
                f"{self.path} holds another study: its scenarios, data, models or seed differ. "
                "Choose a new folder."
            )
        return known

    def claim(self, manifest: Manifest) -> None:
        """Start the study here, or record that it has grown."""
        known = self.begun(manifest)  # another process may have begun it just now
        if known is not None:
            replicates = max(known.replicates, manifest.replicates)
            if known.identity == manifest.identity and known.replicates == replicates:
                return
            manifest = replace(manifest, replicates=replicates, format_1_identity=known.format_1_identity)
        self.path.mkdir(parents=True, exist_ok=True)
        self._write(_MANIFEST, json.dumps({"format": FORMAT} | asdict(manifest), indent=1).encode())

    def manifest(self) -> Manifest:
        file = self.path / _MANIFEST
        if not file.is_file():
            raise ValueError(f"{self.path} holds no simulation study. A new study needs an empty folder.")
        try:
            stored = dict(json.loads(file.read_bytes()))
            version = stored.pop("format")
            if version == 1:
                stored["off_scale"] = [{} for _ in stored["scenarios"]]
                stored["format_1_identity"] = stored["identity"]
            if version in (1, FORMAT):
                return Manifest(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{file} is damaged: {error}.") from None
        raise ValueError(f"{self.path} has format {version}, and this jaxglmm reads up to {FORMAT}.")

    def chunks(self, manifest: Manifest) -> list[Chunk]:
        return [_read(file, manifest) for file in sorted(self.path.glob("scenario*.parquet"))]

    def save(self, chunk: Chunk, identity: str) -> None:
        import pyarrow.parquet as pq

        stamp = {"format": FORMAT, "identity": identity, "refusals": chunk.refusals, "digest": chunk.digest}
        table = pa.Table.from_pandas(chunk.to_frame(), preserve_index=False, nthreads=1)
        stamped = table.replace_schema_metadata({_KEY: json.dumps(stamp)})
        sink = pa.BufferOutputStream()
        pq.write_table(stamped, sink, use_dictionary=["scenario", *KEYS, "status"], write_page_checksum=True)
        name = f"scenario{chunk.scenario:05}-{chunk.replicates.start:010}-{chunk.replicates.stop:010}.parquet"
        self._write(name, sink.getvalue().to_pybytes())

    def _write(self, name: str, content: bytes) -> None:
        try:
            write_atomically(self.path / name, content)
        except OSError as error:
            error.add_note(f"The chunks already in {self.path} are safe. Run the study again to resume.")
            raise


def _read(file: Path, manifest: Manifest) -> Chunk:
    import pyarrow.parquet as pq

    content = pa.BufferReader(file.read_bytes())
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read()
        stamp = json.loads(table.schema.metadata[_KEY])
    except (ValueError, OSError, TypeError, KeyError) as error:
        raise ValueError(f"{file} is damaged ({error}). Delete it, and run the study again.") from None
    own = (FORMAT, manifest.identity), (1, manifest.format_1_identity)
    if stamp.get("identity") is None or (stamp.get("format"), stamp["identity"]) not in own:
        raise ValueError(f"{file} belongs to another study.")
    return Chunk.from_frame(table.to_pandas(), stamp["refusals"], stamp.get("digest"))
