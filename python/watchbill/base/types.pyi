# Written from the C++ structs by `make types`. Do not edit it.

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

class AvailableResources(TypedDict):
    cores: int
    nodes: int
    cores_per_node: int
    gpus: int
    gpus_per_node: int
    mpi_allowed: bool

class GrantedResources(TypedDict):
    ntasks: int
    cpus_per_task: int
    cores: int
    gpus: int
    memory_mib: int
    nodes: list[str]

class NodeSize(TypedDict):
    name: str
    cores: int
    memory: int
    gpus: int

class LeaseTerms(TypedDict):
    type: Literal["LeaseTerms"]
    step: NotRequired[str | None]
    engine: str
    workers: int
    min_workers: int
    granted: int
    cores_per_worker: int
    pieces_per_worker: int
    retries: int
    memory_per_worker: NotRequired[int | None]
    gpus: int
    nodes: list[NodeSize]
    key: str
    origin: float

class StepSpec(TypedDict):
    role: Literal["step"]
    path: str
    payload: Any
    serial: bool
    log: NotRequired[str | None]
    available: AvailableResources
    granted: GrantedResources
    lease: NotRequired[LeaseTerms | None]

class DaskEndpoint(TypedDict):
    host: str
    key: str

class WorkerSpec(TypedDict):
    role: Literal["worker"]
    step: str
    directory: str
    outside_driver: bool
    worker: int
    pieces_per_worker: int
    cores: int
    memory_mib: int
    dask: NotRequired[DaskEndpoint | None]
    start_in: NotRequired[str | None]

class DaskSchedulerSpec(TypedDict):
    role: Literal["dask_scheduler"]
    step: str
    directory: str
    dask: DaskEndpoint

class LoaderSpec(TypedDict):
    role: Literal["loader"]
    loads: str
    name: str
    recipe: Any
    descriptor: int

class ProcessSetup(TypedDict):
    node: str
    cpus: list[int]
    gpus: list[str]
    threads: int
    environment: dict[str, str | None]
    log: str
    fresh_log: bool

class ProcessStart(TypedDict):
    entry: str
    spec: StepSpec | WorkerSpec | DaskSchedulerSpec | LoaderSpec
    setup: ProcessSetup
    link: int
    shared: dict[str, int]
    status_block: int

class LateImports(TypedDict):
    modules: list[str]

class EnvironmentChange(TypedDict):
    edits: dict[str, str | None]

class Naming(TypedDict):
    name: str
    numbered: bool
    first_item: int

class GroupSettings(TypedDict):
    naming: Naming
    node: str
    cores: int
    memory: int
    gpus: int
    timeout: NotRequired[float | None]
    retries: int
    fresh: bool
    may_fail: bool

class PieceGrant(TypedDict):
    cpus: list[int]
    gpus: list[str]
    memory: int
    threads: int

ProcessSpec: TypeAlias = StepSpec | WorkerSpec | DaskSchedulerSpec | LoaderSpec

class LastStatus(TypedDict):
    started: int
    running: list[int]
    dask_tasks: str

class WorkerLoss(TypedDict):
    type: Literal["WorkerLoss"]
    worker: int
    node: str
    cause: str
    detail: str
    status_block: NotRequired[LastStatus | None]

class WorkerRetired(TypedDict):
    type: Literal["WorkerRetired"]
    worker: int

class Drain(TypedDict):
    type: Literal["Drain"]
    worker: int

class LeaseFinal(TypedDict):
    type: Literal["LeaseFinal"]

WorkerNews: TypeAlias = WorkerLoss | WorkerRetired | Drain | LeaseFinal

class WorkerJoined(TypedDict):
    type: Literal["WorkerJoined"]
    worker: int
    engine: str
    node: str
    cpus: list[int]
    gpus: list[str]
    contact: str

class DaskReady(TypedDict):
    type: Literal["DaskReady"]
    address: str
    workers: list[int]

class LeaseFailed(TypedDict):
    type: Literal["LeaseFailed"]
    error: str

class LeaseCost(TypedDict):
    start_seconds: float
    stop_seconds: float
    core_seconds: float
    busy_seconds: float
    idle_core_seconds: float
    bytes_moved: int
    pieces: int
    workers_lost: int
    peak_worker_memory_mib: int
    advice: list[str]

class CloseLease(TypedDict):
    type: Literal["CloseLease"]
    cost: LeaseCost

class Launched(TypedDict):
    type: Literal["Launched"]
    returncode: int
    error: str

class Refused(TypedDict):
    type: Literal["Refused"]
    cause: str
    hint: str

ToProcess: TypeAlias = WorkerJoined | WorkerLoss | WorkerRetired | Drain | LeaseFinal | DaskReady | LeaseFailed | CloseLease | LeaseTerms | Launched | Refused

class EntryResult(TypedDict):
    type: Literal["EntryResult"]
    value: Any
    refusal: NotRequired[Refused | None]

class Listening(TypedDict):
    type: Literal["Listening"]
    contact: str

class MpiRequest(TypedDict):
    type: Literal["MpiRequest"]
    args: list[str]
    tasks: int
    cores_per_task: int
    gpus: int
    directory: str
    environment: dict[str, str | None]

class PieceFailureEvent(TypedDict):
    type: Literal["event"]
    event: str
    piece: str
    node: NotRequired[str | None]
    cause: str
    error: str

class UseDask(TypedDict):
    type: Literal["UseDask"]
    wanted: bool

class Pretence(TypedDict):
    nodes: NotRequired[int | None]
    cores_per_node: NotRequired[int | None]
    memory_per_node: NotRequired[int | None]
    gpus_per_node: NotRequired[int | None]

class StartPool(TypedDict):
    type: Literal["StartPool"]
    path: list[str]
    preload: list[str]
    step: Any
    shared: Any
    pretence: Pretence

class Stop(TypedDict):
    type: Literal["Stop"]

FromProcess: TypeAlias = EntryResult | Listening | MpiRequest | PieceFailureEvent | UseDask | CloseLease | StartPool | Stop

class Listing(TypedDict):
    time: int
    modified: int
