"""Running an extraction on a layer, which QGIS may first have to read for the engine."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ...dpbfn.requests import Extract, is_long_job
from ...dpbfn.shared.description import model_path, read_description
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.results import Extraction
from ..common import log, profile_folder
from ..layers.imagery import ImagerySource, Resolution

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine


def resolution_of(model: str) -> Resolution:
    return read_description(model_path(model))


def extract(
    engine: Engine, source: ImagerySource, request: Extract, feedback: Feedback
) -> Extraction:
    """`source` gives the request its imagery and area.

    A long job that is stopped leaves its downloads and finished blocks for the next attempt.
    """
    home = profile_folder() / "unfinished"
    resumable = is_long_job(source.area_km2, request.best_quality)
    try:
        imagery = source.imagery(home, feedback)
        request = replace(request, imagery=imagery, area=source.area, resume_dir=str(home))
        result = engine.run(request, feedback)
        resumable = False
        result = replace(result, bands=source.fetch.bands) if source.fetch else result
        log(f"{source.name}: {result.bands}.")
        return result
    finally:
        if source.fetch is not None and not resumable:
            source.fetch.discard(home)
