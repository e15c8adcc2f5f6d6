"""What a model file says about itself."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Optional

from .errors import ModelError
from .fingerprints import fingerprint
from .model_limits import check_description, refusing
from .model_parts import DESCRIPTION_PART, ZIP_FAULTS, check_sizes, check_weights, read_part
from .serial import from_plain

FORMAT_VERSION = 2
SUFFIX = ".dpbfn"
#: Stands for the model that comes with the product, wherever a model's path is asked for.
BUNDLED = "bundled"
RGB, UNIT_RANGE = ("red", "green", "blue"), "unit-range"


@dataclass(frozen=True)
class FineScale:
    """A second working resolution, for imagery whose pixels are `coarsest_pixel_m` or finer."""

    resolution_m: float
    coarsest_pixel_m: float
    threshold: float = 0.5


@dataclass(frozen=True)
class Description:
    architecture: dict[str, Any]
    resolution_m: float = 1.0
    tile_px: int = 256
    threshold: float = 0.5
    bands: tuple[str, ...] = RGB
    #: The network takes values in 0..1, and standardises each band of each tile itself.
    normalisation: str = UNIT_RANGE
    #: How the model was made, for people to read.
    training: dict[str, Any] = field(default_factory=dict)
    fine: Optional[FineScale] = None
    #: The network has a second head, which gives the road's surface at its true width.
    surface: bool = False
    format_version: int = FORMAT_VERSION

    @property
    def layers(self) -> int:
        """How many maps the network gives."""
        return 2 if self.surface else 1

    def is_fine_for(self, pixel_m: float) -> bool:
        return self.fine is not None and pixel_m <= self.fine.coarsest_pixel_m

    def for_pixels(self, pixel_m: float) -> "Description":
        """The one scale at which imagery with pixels of this size is seen."""
        scale = self.fine if self.fine and self.is_fine_for(pixel_m) else self
        return replace(self, resolution_m=scale.resolution_m, threshold=scale.threshold, fine=None)


def model_path(model: str) -> Path:
    if model != BUNDLED:
        return Path(model)
    # A wheel holds the model inside the package; a checkout and the plugin hold it beside it.
    package = Path(__file__).parents[1]
    home = package if (package / "resources").is_dir() else package.parent
    return home / "resources" / f"roads{SUFFIX}"


@contextmanager
def open_model_file(path: Path) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong in reading the archive is reported as a fault of that file."""
    try:
        with zipfile.ZipFile(path) as archive:
            with refusing(path):
                check_sizes(archive)
            yield archive
    except OSError as error:
        raise ModelError(f"Cannot open the model {path}: {error.strerror}.") from error
    except (*ZIP_FAULTS, KeyError, ValueError, TypeError, RecursionError) as error:
        raise damaged(path) from error


def digest_of(path: Path) -> str:
    """Changes when the model's content does."""
    with open_model_file(path) as archive:
        return fingerprint([(part.filename, part.CRC) for part in archive.infolist()])


def damaged(path: Path) -> ModelError:
    return ModelError(
        f"{path} is damaged or is not a DPBFN model. Copy it again, or choose another model."
    )


def read_description(path: Path) -> Description:
    with open_model_file(path) as archive:
        plain = json.loads(read_part(archive, DESCRIPTION_PART))
        if plain["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} was made by a newer DPBFN Roads (model format {plain['format_version']}; "
                f"this version reads up to {FORMAT_VERSION}). Update DPBFN Roads."
            )
        with refusing(path):
            description = from_plain(Description, plain)
            check_description(description)
            check_weights(path, description)
    if (description.bands, description.normalisation) != (RGB, UNIT_RANGE):
        raise ModelError(f"{path} needs bands or values that this version cannot give. Update it.")
    return description
