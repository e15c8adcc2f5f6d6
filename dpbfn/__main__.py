"""`python -m dpbfn` is the `dpbfn` command."""

from .cli import app

app(prog_name="dpbfn")
