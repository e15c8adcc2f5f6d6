"""The operations that read files, run the parts below them, and write files."""

from .. import environment  # noqa: F401
