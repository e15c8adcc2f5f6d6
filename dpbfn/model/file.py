"""The model file: a zip of a description, float16 safetensors and, optionally, int8 graphs.

A fine scale has its parts in a folder: its own graph, and the tensors in which it differs.
"""

from __future__ import annotations

import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..shared.description import (
    BUNDLED,
    FORMAT_VERSION,
    Description,
    FineScale,
    damaged,
    digest_of,
    model_path,
    open_model_file,
    read_description,
)
from ..shared.fingerprints import fingerprint
from ..shared.model_parts import (
    DESCRIPTION_PART,
    FINE_FOLDER,
    GRAPH_PARTS,
    SCOUT_PARTS,
    SURFACE_HEAD,
    WEIGHTS_PART,
    read_part,
)
from ..shared.serial import from_plain
from ..shared.staging import staged_file
from .graphs import SCOUT_CELL_PX, OpenVinoGraph
from .presets import Architecture

if TYPE_CHECKING:
    from torch import Tensor

    from .network import DPBFN


@dataclass(frozen=True)
class Model:
    """An opened model file, at one of its scales. `digest` changes when its content does."""

    path: Path
    description: Description = field(compare=False)
    digest: str
    is_fine: bool = False

    def for_pixels(self, pixel_m: float) -> Model:
        """The ordinary model of one scale that sees imagery with pixels of this size."""
        description = self.description.for_pixels(pixel_m)
        if not self.description.is_fine_for(pixel_m):
            return replace(self, description=description)
        return Model(self.path, description, fingerprint(self.digest, FINE_FOLDER), is_fine=True)

    def scales(self) -> list[Model]:
        fine = self.description.fine
        return [self, self.for_pixels(fine.coarsest_pixel_m)] if fine else [self]

    def network(self, surface: bool = False) -> DPBFN:
        """The torch network in evaluation mode. Nothing is downloaded or unpickled.

        With `surface`, it keeps its surface head, if it has one.
        """
        import safetensors.torch

        from .network import DPBFN

        surface = surface and self.description.surface
        with open_model_file(self.path) as archive:
            try:
                weights = safetensors.torch.load(read_part(archive, WEIGHTS_PART))
                if self.is_fine:
                    weights |= safetensors.torch.load(
                        read_part(archive, FINE_FOLDER + WEIGHTS_PART)
                    )
                if not surface:
                    weights = {n: w for n, w in weights.items() if not n.startswith(SURFACE_HEAD)}
                architecture = from_plain(Architecture, self.description.architecture)
                network = DPBFN(architecture, surface=surface)
                network.load_state_dict(weights)
            except (RuntimeError, safetensors.SafetensorError) as error:
                raise damaged(self.path) from error
        return network.eval()

    def int8_graph(self) -> OpenVinoGraph | None:
        """None where it is missing, unreadable or made for other tiles: the weights then run."""
        names = [FINE_FOLDER * self.is_fine + name for name in GRAPH_PARTS]
        return self._graph(names, self.description.layers)

    def scout(self) -> OpenVinoGraph | None:
        """A small int8 graph for all scales, which gives over a half where there may be road."""
        return self._graph(SCOUT_PARTS, 1, SCOUT_CELL_PX)

    def _graph(self, names: Sequence[str], layers: int, cell_px: int = 1) -> OpenVinoGraph | None:
        with open_model_file(self.path) as archive:
            if not set(names) <= set(archive.namelist()):
                return None
            graph = OpenVinoGraph(*(read_part(archive, name) for name in names))
        return graph if graph.fits(self.description.tile_px, layers, cell_px) else None


class Fine(NamedTuple):
    """A fine scale to save. Its network has the same layers as the model's own."""

    scale: FineScale
    network: DPBFN
    int8: OpenVinoGraph | None = None


def open_model(model: str = BUNDLED) -> Model:
    path = model_path(model)
    return Model(path, read_description(path), digest_of(path))


def save_model(
    path: Path,
    description: Description,
    network: DPBFN,
    int8: OpenVinoGraph | None = None,
    fine: Fine | None = None,
    scout: OpenVinoGraph | None = None,
) -> None:
    description = replace(
        description,
        fine=fine.scale if fine else None,
        surface=network.surface_head is not None,
        format_version=FORMAT_VERSION,
    )
    weights = _in_float16(network)
    with staged_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(DESCRIPTION_PART, json.dumps(asdict(description), indent=1))
        _write_scale(archive, "", weights, int8)
        if fine:
            own = {n: w for n, w in _in_float16(fine.network).items() if not w.equal(weights[n])}
            _write_scale(archive, FINE_FOLDER, own, fine.int8)
        _write_graph(archive, SCOUT_PARTS, scout)


def _in_float16(network: DPBFN) -> dict[str, Tensor]:
    most = 65504  # a larger variance would become infinite, and the file would be refused
    return {
        name: (one.clamp(-most, most).half() if one.is_floating_point() else one).cpu().contiguous()
        for name, one in network.state_dict().items()
    }


def _write_scale(
    archive: zipfile.ZipFile, folder: str, weights: dict[str, Tensor], int8: OpenVinoGraph | None
) -> None:
    import safetensors.torch

    archive.writestr(folder + WEIGHTS_PART, safetensors.torch.save(weights))
    _write_graph(archive, [folder + name for name in GRAPH_PARTS], int8)


def _write_graph(
    archive: zipfile.ZipFile, names: Sequence[str], graph: OpenVinoGraph | None
) -> None:
    for name, data in zip(names, graph or (), strict=False):
        archive.writestr(name, data)
