# Written from the C++ structs by `make types`. Do not edit it.

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

class Listing(TypedDict):
    time: int
    modified: int
