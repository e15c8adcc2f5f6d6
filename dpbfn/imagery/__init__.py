"""Pixels: grids on the ground, reading any imagery onto them, and writing rasters."""
