# Written from the C++ structs by `make types`. Do not edit it.

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

class ModuleEntry(TypedDict):
    module: str
    file: NotRequired[str | None]

class PythonEntry(TypedDict):
    runner: str
    warm: NotRequired[str | None]
    observe: bool
    path: list[str]
    imports: list[ModuleEntry]

class SharedEntry(TypedDict):
    key: str
    name: str
    memory_mib: int
    recipe: str

class TaskEntry(TypedDict):
    path: str
    steps: list[str]
    log: NotRequired[str | None]

class PoolEntry(TypedDict):
    workers: int
    min_workers: int
    cores_per_worker: int
    pieces_per_worker: int
    retries: int
    engine: NotRequired[str | None]

class StepEntry(TypedDict):
    path: str
    name: str
    inputs: list[str]
    outputs: list[str]
    ntasks: int
    min_tasks: int
    cpus_per_task: int
    min_cpus_per_task: int
    threads: int
    gpus: int
    min_gpus: int
    memory_mib: NotRequired[int | None]
    min_memory_mib: NotRequired[int | None]
    may_span_nodes: NotRequired[bool | None]
    alone: NotRequired[bool | None]
    timeout: NotRequired[float | None]
    estimate: NotRequired[float | None]
    pool: NotRequired[PoolEntry | None]
    shared: NotRequired[list[str] | None]
    needs: NotRequired[list[str] | None]
    follows: NotRequired[list[str] | None]
    after: NotRequired[list[str] | None]
    read_from: NotRequired[list[str] | None]
    log: NotRequired[str | None]
    rerun_reason: NotRequired[str | None]
    finished: NotRequired[Any | None]
    payload: NotRequired[Any | None]

class PlanDocument(TypedDict):
    version: int
    suite: str
    work_dir: str
    record_dir: str
    provenance: dict[str, str]
    settings: dict[str, str]
    python: PythonEntry
    shared: list[SharedEntry]
    tasks: list[TaskEntry]
    steps: list[StepEntry]

class Listing(TypedDict):
    time: int
    modified: int

class Summary(TypedDict):
    files: dict[str, str]
    sources: dict[str, str]
    listed: dict[str, Listing]
    made: list[str]
    changed: list[str]
    removed: list[str]
    cut_short: list[str]
    refused: list[str]
    unobserved: list[str]
    notes: list[str]
    whole: bool
