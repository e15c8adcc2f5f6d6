"""The names of the files and layers that the engine writes."""

MASK_FILE = "mask.tif"
PROBABILITY_FILE = "probability.tif"
ROADS_FILE = "roads.gpkg"
CENTRELINES_LAYER = "centrelines"
POLYGONS_LAYER = "polygons"
COMPARISON_LAYER = "comparison"
