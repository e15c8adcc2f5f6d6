"""Running a model over a scene: devices, back ends and tiling."""

from .. import environment  # noqa: F401
