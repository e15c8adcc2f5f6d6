"""Training: from labelled imagery to a model file."""

from .. import environment  # noqa: F401
