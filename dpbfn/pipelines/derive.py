"""The mask, lines and polygons of a stored probability raster, with corrections applied."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from ..geo.vector_writing import refuse_other_layers
from ..imagery.writing import band_writer
from ..roads.source import open_roads
from ..shared.editing import Derive, Roads
from ..shared.errors import OutputError
from ..shared.events import Feedback
from ..shared.outputs import CENTRELINES_LAYER, POLYGONS_LAYER
from ..shared.results import Files
from ..shared.staging import refuse_existing, staged

BLOCK_PX = 2048


def derive(request: Derive, feedback: Feedback) -> Files:
    paths = [Path(p) if p else None for p in (request.mask, request.centrelines, request.polygons)]
    wanted = list(dict.fromkeys(path for path in paths if path))
    _check_targets(request, wanted)
    with ExitStack() as stack:
        folders = {f: stack.enter_context(staged(f)) for f in {path.parent for path in wanted}}
        mask, lines, polygons = (path and folders[path.parent] / path.name for path in paths)
        if mask:
            _write_mask(mask, request.roads, feedback)
        write_vectors(request.roads, lines, polygons, feedback)
        feedback.check()
    return Files(tuple(map(str, wanted)))


def write_vectors(
    roads: Roads, lines: Path | None, polygons: Path | None, feedback: Feedback
) -> float | None:
    """Gives the lines' length in km. The vector libraries load only where they are needed."""
    length_km = None
    with open_roads(roads) as source:
        if lines:
            from ..roads.centrelines import network_of
            from ..roads.network import write_network

            length_km = write_network(lines, network_of(source, feedback), source.edits, feedback)
        if polygons:
            from ..roads.polygons import write_polygons

            write_polygons(polygons, source, feedback)
    return length_km


def _check_targets(request: Derive, targets: list[Path]) -> None:
    if not request.overwrite:
        refuse_existing(*targets)
    roads = request.roads
    files = (roads.probability, roads.corrections, roads.user_lines and roads.user_lines.path)
    sources = [Path(file).resolve() for file in files if file]
    layers = {CENTRELINES_LAYER: request.centrelines, POLYGONS_LAYER: request.polygons}
    for path in targets:
        if path.resolve() in sources:
            raise OutputError(f"{path} is what the export is made from. Choose another name.")
        refuse_other_layers(path, *(name for name, to in layers.items() if to and Path(to) == path))
    if request.mask and Path(request.mask).suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"Cannot write {request.mask}. A mask is a GeoTIFF: end it with .tif.")
    shared = request.centrelines and request.centrelines == request.polygons
    if shared and not str(request.polygons).lower().endswith(".gpkg"):
        raise OutputError("Only a GeoPackage can hold both lines and polygons. Give two names.")


def _write_mask(path: Path, roads: Roads, feedback: Feedback) -> None:
    with open_roads(roads) as source, band_writer(path, source.grid) as write:
        blocks = source.with_data(source.grid.window.blocks(BLOCK_PX))
        for index, block in enumerate(blocks):
            feedback.progress("Writing the mask", index / len(blocks))
            write(block, source.mask(block))
