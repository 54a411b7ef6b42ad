"""A trained set of models: a folder of ONNX files, plain arrays and a manifest. No pickles."""

import hashlib
import io
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np

from rackwatch.core.alerts import Tier
from rackwatch.core.errors import InputError
from rackwatch.models.arrays import Array
from rackwatch.models.detectors.interface import Fitted, find_detector
from rackwatch.models.fusion.model import FEATURES, Fusion
from rackwatch.models.portable import Portable
from rackwatch.models.statistics.screening import Screen
from rackwatch.models.workload.archetypes import Archetypes

FORMAT = 1
STARTER = Path(__file__).parent / "starter"
_MANIFEST = "manifest.json"


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    trained_until: int | None
    features: list[str]
    thresholds: tuple[float, ...]
    detectors: dict[str, tuple[float, float]]
    archetypes: list[str]
    notes: dict[str, float]
    sha256: dict[str, str]


@dataclass(frozen=True)
class Bundle(Portable):
    fusion: Fusion | None = None
    detectors: Mapping[str, Fitted] = field(default_factory=dict)
    detector_scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    archetypes: Mapping[str, Archetypes] = field(default_factory=dict)  # by node type
    trained_until: int | None = None
    notes: Mapping[str, float] = field(default_factory=dict)  # what training saw and measured

    @cached_property
    def screens(self) -> dict[str, Screen]:
        return {
            name: Screen(find_detector(name).load(fitted), *self.detector_scales[name])
            for name, fitted in self.detectors.items()
        }

    @staticmethod
    @cache
    def starter() -> "Bundle":
        """Fusion alone, fitted on simulated clusters. It serves until a site has its own."""
        return Bundle.load(STARTER)

    def save(self, folder: Path) -> None:
        assert self.fusion is not None
        files = _pack("fusion", {"trees": self.fusion.graph}, self.fusion.trees)
        for name, fitted in self.detectors.items():
            files |= _pack(f"detector.{name}", fitted.graphs, fitted.arrays)
        for number, found in enumerate(self.archetypes.values()):
            arrays = {name: getattr(found, name) for name in _ARCHETYPE_ARRAYS}
            forests = {f"{index:02}": forest for index, forest in enumerate(found.forests)}
            files |= _pack(f"archetypes.{number}", forests, arrays)
        manifest = _Manifest(
            FORMAT,
            self.trained_until,
            list(FEATURES),
            self.fusion.thresholds,
            dict(self.detector_scales),
            list(self.archetypes),
            dict(self.notes),
            {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        )
        files[_MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        # A full disk must not cost the bundle that is there already.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
            for name, data in files.items():
                Path(draft, name).write_bytes(data)
            for name in files:
                Path(draft, name).replace(folder / name)

    @staticmethod
    def load(folder: Path) -> "Bundle":
        try:
            manifest, files = _read(folder)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(
                f"{folder} is not a model bundle ({error}): make one with `rackwatch train`"
            ) from None
        graphs, trees = _unpack("fusion", files)
        archetypes = {}
        for number, node_type in enumerate(manifest.archetypes):
            forests, arrays = _unpack(f"archetypes.{number}", files)
            archetypes[node_type] = Archetypes(**arrays, forests=tuple(forests.values()))
        return Bundle(
            Fusion(graphs["trees"], trees, manifest.thresholds),
            {
                name: Fitted(name, *_unpack(f"detector.{name}", files))
                for name in manifest.detectors
            },
            manifest.detectors,
            archetypes,
            manifest.trained_until,
            manifest.notes,
        )


_ARCHETYPE_ARRAYS = ("columns", "centres", "whitening", "forest_edges")


def _read(folder: Path) -> tuple[_Manifest, dict[str, bytes]]:
    text = (folder / _MANIFEST).read_bytes()
    version = msgspec.json.decode(text, type=_Version).format
    if version != FORMAT:
        raise InputError(f"{folder} has bundle format {version}, not {FORMAT}: upgrade Rackwatch")
    manifest = msgspec.json.decode(text, type=_Manifest)
    files = {name: (folder / Path(name).name).read_bytes() for name in manifest.sha256}
    for name, data in files.items():
        if hashlib.sha256(data).hexdigest() != manifest.sha256[name]:
            raise InputError(f"{folder / name} is corrupt: restore the bundle, or train again")
    parts = [f"detector.{name}" for name in manifest.detectors]
    parts += [f"archetypes.{number}" for number in range(len(manifest.archetypes))]
    needed = {"fusion.trees.onnx", *(f"{part}.npz" for part in ("fusion", *parts))}
    if not needed <= files.keys() or len(manifest.thresholds) != len(Tier):
        raise InputError(f"{folder / _MANIFEST} is corrupt: restore the bundle, or train again")
    if manifest.features != list(FEATURES):
        raise InputError(f"{folder} was trained on other fusion features: train again")
    return manifest, files


def _pack(part: str, graphs: Mapping[str, bytes], arrays: Mapping[str, Array]) -> dict[str, bytes]:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    named = {f"{part}.{name}.onnx": graph for name, graph in graphs.items()}
    return named | {f"{part}.npz": buffer.getvalue()}


def _unpack(part: str, files: Mapping[str, bytes]) -> tuple[dict[str, bytes], dict[str, Array]]:
    graphs = {
        name.removeprefix(f"{part}.").removesuffix(".onnx"): data
        for name, data in files.items()
        if name.startswith(f"{part}.") and name.endswith(".onnx")
    }
    return graphs, dict(np.load(io.BytesIO(files[f"{part}.npz"])))
