"""Running a model over a scene: devices, back ends and tiling."""
