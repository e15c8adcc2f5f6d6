"""The requests that warm the engine up, verify it and describe it."""

from dataclasses import dataclass

from .description import BUNDLED
from .operation import Lane, Request
from .results import DeviceInUse, Text


@dataclass(frozen=True)
class WarmUp(Request[DeviceInUse]):
    """Load a model, so that the next extraction starts at once."""

    pipeline = "health.warm_up"
    lane = Lane.MODEL

    model: str = BUNDLED
    device: str = "auto"


@dataclass(frozen=True)
class SelfTest(Request[DeviceInUse]):
    """Verify an installation: real predictions through torch and through the usual back end."""

    pipeline = "health.self_test"


@dataclass(frozen=True)
class Diagnose(Request[Text]):
    """Versions and devices, for a bug report."""

    pipeline = "health.diagnose"
