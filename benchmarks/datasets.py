"""The real labelled imagery, as the trainer stores it."""

from pathlib import Path

import numpy as np

from benchmarks.scenes import DATA
from dpbfn.inputs import Dataset
from dpbfn.labels.folders import pairs_of
from dpbfn.shared.events import Feedback
from dpbfn.training import holdout
from dpbfn.training.sampling import Sampler
from dpbfn.training.store import Store, write_store

TILE_PX = 256
#: The regions that networks are compared on, with their shares of the crops.
WEIGHTS = {"massachusetts": 0.68, "dubai": 0.19, "vegas": 0.11, "japan": 0.02}


def stored(folder: Path, *datasets: str) -> Store:
    write_store(folder, [pairs_of(Dataset(str(DATA / one))) for one in datasets], 1.0, Feedback())
    return Store(folder)


def training_sampler(folder: Path, augmentation: float) -> Sampler:
    """Crops of those regions, which are stored in `folder`."""
    store = stored(folder, *(f"{name}/train" for name in WEIGHTS))
    return Sampler(store, list(WEIGHTS.values()), TILE_PX, 0, augmentation)


def all_tiles(store: Store) -> np.ndarray:
    return holdout.cut_tiles(store, holdout.places_in(store, TILE_PX, seed=0), TILE_PX)
