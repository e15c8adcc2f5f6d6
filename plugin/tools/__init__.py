"""The correction tools on the map."""
