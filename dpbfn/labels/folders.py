"""Finds the pairs of image and labels in a dataset folder."""

from __future__ import annotations

from pathlib import Path

from ..inputs import Dataset, Imagery, Pair
from ..shared.errors import InputError

RASTER_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp"}
VECTOR_SUFFIXES = {".gpkg", ".geojson", ".shp", ".fgb", ".kml", ".gml", ".osm", ".pbf"}
#: Folder and stem ending of images, then of labels: ours, Massachusetts Roads', Deep Globe's.
LAYOUTS = (("images", "", "labels", ""), ("sat", "", "map", ""), (".", "_sat", ".", "_mask"))


def pairs_of(dataset: Dataset) -> tuple[Pair, ...]:
    if dataset.folder is None:
        return dataset.pairs
    folder = Path(dataset.folder)
    if not folder.is_dir():
        raise InputError(
            f"{dataset.folder} is not a folder. Check the path, or give labels for it."
        )
    for image_folder, image_end, label_folder, label_end in LAYOUTS:
        images = _by_stem(folder / image_folder, image_end, RASTER_SUFFIXES)
        if not images:
            continue
        # A .json beside a mask is more often a note about it than labels.
        labels = _by_stem(folder / label_folder, label_end, {".json"})
        labels |= _by_stem(folder / label_folder, label_end, RASTER_SUFFIXES | VECTOR_SUFFIXES)
        if lonely := [path for stem, path in images.items() if stem not in labels]:
            raise InputError(
                f"In {dataset.folder}, {len(lonely)} of {len(images)} images have no labels of "
                f"the same name, such as {lonely[0]}. Add their labels, or move them away."
            )
        return tuple(
            Pair(
                Imagery(str(path), pixel_size_m=dataset.pixel_size_m),
                dataset.labels_in(str(labels[stem])),
            )
            for stem, path in images.items()
        )
    raise InputError(
        f"{dataset.folder} is not a dataset. It needs images/ and labels/, or sat/ and map/, "
        "or files named *_sat.jpg and *_mask.png."
    )


def _by_stem(folder: Path, ending: str, suffixes: set[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        stem = path.stem.removesuffix(".osm")  # of .osm.pbf
        if path.suffix.lower() in suffixes and stem.endswith(ending):
            twin = found.setdefault(stem.removesuffix(ending), path)
            if twin != path:
                raise InputError(f"{twin} and {path} have the same name. Remove one of them.")
    return found
