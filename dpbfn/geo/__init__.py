"""Grids, ground distances, shapes and vector files."""
