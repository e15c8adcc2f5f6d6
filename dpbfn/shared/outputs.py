"""The names of the files and layers that the engine writes."""

MASK_FILE = "mask.tif"
PROBABILITY_FILE = "probability.tif"
#: Beside the probability, where the model has a surface head: the same grid and encoding.
SURFACE_FILE = "surface.tif"
ROADS_FILE = "roads.gpkg"
CENTRELINES_LAYER = "centrelines"
POLYGONS_LAYER = "polygons"
COMPARISON_LAYER = "comparison"
