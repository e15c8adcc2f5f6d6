"""A folder for what a job needs only while it runs."""

from contextlib import AbstractContextManager
from pathlib import Path

from ...dpbfn.shared.staging import scratch_in
from ..common import profile_folder


def scratch_folder() -> AbstractContextManager[Path]:
    """On the profile's disk: a system's temporary folder may be small, or held in memory."""
    return scratch_in(profile_folder())
