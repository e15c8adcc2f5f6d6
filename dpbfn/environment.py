"""Switches that the engine's libraries read as they load. Importing this module sets them.

Each package that loads such a library imports this first. QGIS imports none of those packages, so
its own environment stays as it is.
"""

import os

os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)
# Idle OpenBLAS threads otherwise spin, on the cores that the model needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
