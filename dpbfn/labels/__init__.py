"""Labels of every kind, brought onto a grid as 1 (road), 0 (not road) and 255 (unlabelled)."""

ROAD = 1
NOT_ROAD = 0
UNLABELLED = 255
