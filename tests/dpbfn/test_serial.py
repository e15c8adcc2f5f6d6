"""Plain data becomes the dataclass that it should be, or is refused with its place named."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Optional

import pytest

from dpbfn.shared.serial import from_plain


@dataclass
class Run:
    id: str
    threshold: float = 0.5
    origin: tuple[int, str] = (0, "")


@dataclass
class Record:
    runs: tuple[Run, ...] = ()
    named: dict[str, Run] = field(default_factory=dict)
    folder: Optional[str] = None  # noqa: UP045 (both spellings are read)
    value: int | str | None = None
    kind: Literal["road", "path"] = "road"
    marks: list[bool] = field(default_factory=list)
    anything: Any = None


def test_what_was_written_comes_back():
    record = Record((Run("a", 1, (2, "b")),), {"c": Run("c")}, "d", "e", "path", [True], {"f": [1]})
    assert from_plain(Record, json.loads(json.dumps(asdict(record)))) == record
    assert from_plain(Record, asdict(Record(value=3))) == Record(value=3)


@pytest.mark.parametrize(
    ("plain", "error", "message"),
    [
        (None, TypeError, "the content must be a table"),
        ({"more": 1}, ValueError, "'more' is not a known key"),
        ({"runs": [{}]}, ValueError, "runs[0].id is missing"),
        ({"runs": "ab"}, TypeError, "runs must be a list, not 'ab'"),
        ({"runs": [{"id": None}]}, TypeError, "runs[0].id must be text, not None"),
        ({"runs": [{"id": "", "threshold": True}]}, TypeError, "threshold must be a number"),
        ({"runs": [{"id": "", "threshold": 10**400}]}, TypeError, "threshold must be a number"),
        ({"runs": [{"id": "", "origin": [1]}]}, ValueError, "origin must be a list of 2"),
        ({"runs": [{"id": "", "origin": [1.0, ""]}]}, TypeError, "origin[0] must be a whole"),
        ({"runs": [{"id": "", "origin": [1, 2]}]}, TypeError, "origin[1] must be text"),
        ({"named": {"a": {"id": 1}}}, TypeError, "named.a.id must be text"),
        ({"named": []}, TypeError, "named must be a table"),
        ({"folder": 1}, TypeError, "folder must be text"),
        ({"value": 1.5}, TypeError, "value must be"),
        ({"kind": "rail"}, ValueError, "kind must be 'road' or 'path'"),
        ({"marks": [1]}, TypeError, "marks[0] must be true or false"),
    ],
)
def test_what_does_not_fit_is_refused(plain, error, message):
    with pytest.raises(error) as caught:
        from_plain(Record, plain)
    assert message in str(caught.value)
