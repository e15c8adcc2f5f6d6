"""The model file: a zip of a description, float16 safetensors and, optionally, an int8 graph."""

from __future__ import annotations

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..shared.description import (
    BUNDLED,
    Description,
    damaged,
    model_path,
    open_model_file,
    read_description,
)
from ..shared.fingerprints import fingerprint
from ..shared.model_parts import DESCRIPTION_PART, GRAPH_PARTS, WEIGHTS_PART, read_part
from ..shared.serial import from_plain
from ..shared.staging import staged_file
from .graphs import OpenVinoGraph
from .presets import Architecture

if TYPE_CHECKING:
    from .network import DPBFN


@dataclass(frozen=True)
class Model:
    """An opened model file. `digest` changes when its content does."""

    path: Path
    description: Description = field(compare=False)
    digest: str

    def network(self) -> DPBFN:
        """The torch network in evaluation mode. Nothing is downloaded or unpickled."""
        import safetensors.torch

        from .network import DPBFN

        with open_model_file(self.path) as archive:
            try:
                network = DPBFN(from_plain(Architecture, self.description.architecture))
                network.load_state_dict(safetensors.torch.load(read_part(archive, WEIGHTS_PART)))
            except (RuntimeError, safetensors.SafetensorError) as error:
                raise damaged(self.path) from error
        return network.eval()

    def int8_graph(self) -> OpenVinoGraph | None:
        """None where it is missing, unreadable or made for other tiles: the weights then run."""
        with open_model_file(self.path) as archive:
            if not set(GRAPH_PARTS) <= set(archive.namelist()):
                return None
            graph = OpenVinoGraph(*(read_part(archive, name) for name in GRAPH_PARTS))
        return graph if graph.fits(self.description.tile_px) else None


def open_model(model: str = BUNDLED) -> Model:
    path = model_path(model)
    description = read_description(path)
    with open_model_file(path) as archive:
        digest = fingerprint([(part.filename, part.CRC) for part in archive.infolist()])
    return Model(path, description, digest)


def save_model(
    path: Path, description: Description, network: DPBFN, int8: OpenVinoGraph | None = None
) -> None:
    import safetensors.torch

    weights = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    with staged_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(DESCRIPTION_PART, json.dumps(asdict(description), indent=1))
        archive.writestr(WEIGHTS_PART, safetensors.torch.save(weights))
        for name, data in zip(GRAPH_PARTS, int8 or (), strict=False):
            archive.writestr(name, data)
