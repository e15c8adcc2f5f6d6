"""`python -m dpbfn` is the `dpbfn` command."""

from .cli import run

run()
