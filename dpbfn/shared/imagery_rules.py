"""What imagery can be used and where it lies, for the engine and for QGIS alike."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError

#: Imagery is refused if its pixels are larger than this many of the model's, give or take a tenth.
COARSEST_FACTOR = 3
#: For the box around an area: several times the largest US state.
MOST_KM2 = 10_000_000
#: The stretch and the fill are found for fixed cells, counted from the layer's corner. The fill
#: is followed this far beyond a cell.
CELL_PX, CELL_MARGIN_PX = 2048, 512
#: `Imagery.survey` has one pixel for so many of the imagery's, across and down.
SURVEY_STEP = 4


def is_too_coarse(pixel_m: float, resolution_m: float) -> bool:
    return pixel_m > 1.1 * COARSEST_FACTOR * resolution_m


def refuse_coarse(pixel_m: float, resolution_m: float, label: str, crs_name: str = "") -> None:
    coarsest_m = COARSEST_FACTOR * resolution_m
    if is_too_coarse(pixel_m, resolution_m):
        crs = f" in its CRS, {crs_name}" if crs_name else ""
        raise InputError(
            f"{label} is too coarse: its pixels are {pixel_m:.3g} m wide{crs}. This model works at "
            f"{resolution_m:g} m and needs pixels of {coarsest_m:g} m or less."
        )


def local_unit_m(wkt: str | None) -> float:
    """The unit of a CRS that is tied to no place, such as a site grid; 0 if it states none."""
    found = re.match(r'(?:LOCAL_CS|ENGCRS)\["(.*?)".*?UNIT\["(.*?)",([\d.e+-]+)', wkt or "", re.S)
    # Some formats give a file with no CRS a local one, whose metres mean nothing.
    if found is None or found[1].lower().startswith(("undefined", "unknown", "arbitrary")):
        return 0
    return 0 if (found[2].lower(), float(found[3])) == ("unknown", 1) else float(found[3])


def wkt_beside(path: str) -> str | None:
    """The .prj file that goes with a world file. GDAL does not read it for pictures."""
    for suffix in (".prj", ".PRJ"):
        for file in (Path(path).with_suffix(suffix), Path(path + suffix)):
            if file.is_file():
                return file.read_text(encoding="utf-8-sig", errors="replace").strip() or None
    return None


def source_boxes(sources: Iterable[str]) -> list[tuple[float, float, float, float]]:
    """Left, top, right, bottom in pixels, from GDAL's "vrt_sources"; empty if it is unknown."""
    boxes = []
    for source in sources:
        found = re.search(r'<DstRect xOff="(.+?)" yOff="(.+?)" xSize="(.+?)" ySize="(.+?)"', source)
        if found is None:
            return []
        left, top, width, height = map(float, found.groups())
        boxes.append((left, top, left + width, top + height))
    return boxes
