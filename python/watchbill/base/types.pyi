# Written from the C++ structs by `make types`. Do not edit it.

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, final

@final
class AvailableResources(TypedDict):
    cores: int
    nodes: int
    cores_per_node: int
    gpus: int
    gpus_per_node: int
    mpi_allowed: bool

@final
class GrantedResources(TypedDict):
    ntasks: int
    cpus_per_task: int
    cores: int
    gpus: int
    memory_mib: int
    nodes: list[str]

@final
class NodeSize(TypedDict):
    name: str
    cores: int
    memory: int
    gpus: int

@final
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

@final
class StepSpec(TypedDict):
    role: Literal["step"]
    path: str
    payload: Any
    serial: bool
    log: NotRequired[str | None]
    available: AvailableResources
    granted: GrantedResources
    lease: NotRequired[LeaseTerms | None]

@final
class WorkerSpec(TypedDict):
    role: Literal["worker"]
    step: str
    directory: str
    outside_driver: bool
    worker: int
    pieces_per_worker: int
    cores: int
    memory_mib: int
    start_in: NotRequired[str | None]

@final
class DaskSpec(TypedDict):
    role: Literal["dask"]
    step: str
    directory: str
    outside_driver: bool
    name: str
    host: str
    key: str
    scratch: str
    threads: int
    memory_mib: int

@final
class DigestSpec(TypedDict):
    role: Literal["digest"]
    step: str
    variables: list[str]

@final
class LoaderSpec(TypedDict):
    role: Literal["loader"]
    loads: str
    name: str
    recipe: Any
    recipe_file: str
    descriptor: int

@final
class ProcessSetup(TypedDict):
    node: str
    cpus: list[int]
    gpus: list[str]
    threads: int
    environment: dict[str, str | None]
    log: str
    fresh_log: bool

@final
class ProcessStart(TypedDict):
    entry: str
    spec: StepSpec | WorkerSpec | DaskSpec | DigestSpec | LoaderSpec
    setup: ProcessSetup
    link: int
    shared: dict[str, int]
    status_block: int

@final
class LateImports(TypedDict):
    modules: list[str]

@final
class EnvironmentChange(TypedDict):
    edits: dict[str, str | None]

@final
class Naming(TypedDict):
    name: str
    numbered: bool
    first_item: int

@final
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

@final
class PieceGrant(TypedDict):
    cpus: list[int]
    gpus: list[str]
    memory: int
    threads: int

ProcessSpec: TypeAlias = StepSpec | WorkerSpec | DaskSpec | DigestSpec | LoaderSpec

@final
class WorkerJoined(TypedDict):
    type: Literal["WorkerJoined"]
    worker: int
    node: str
    cpus: list[int]
    gpus: list[str]
    contact: str
    relay: NotRequired[str | None]

@final
class LastStatus(TypedDict):
    started: int
    running: list[int]
    dask_tasks: str

@final
class WorkerLoss(TypedDict):
    type: Literal["WorkerLoss"]
    worker: int
    node: str
    cause: str
    detail: str
    status_block: NotRequired[LastStatus | None]

@final
class RelayLost(TypedDict):
    type: Literal["RelayLost"]
    relay: str

@final
class Drain(TypedDict):
    type: Literal["Drain"]
    worker: int

@final
class LeaseFinal(TypedDict):
    type: Literal["LeaseFinal"]

WorkerNews: TypeAlias = WorkerJoined | WorkerLoss | RelayLost | Drain | LeaseFinal

@final
class DaskReady(TypedDict):
    type: Literal["DaskReady"]
    address: str

@final
class DaskLost(TypedDict):
    type: Literal["DaskLost"]
    loss: WorkerLoss

@final
class DaskClosed(TypedDict):
    type: Literal["DaskClosed"]

@final
class Digests(TypedDict):
    type: Literal["Digests"]
    digests: dict[str, str]

@final
class LeaseFailed(TypedDict):
    type: Literal["LeaseFailed"]
    error: str

@final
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

@final
class CloseLease(TypedDict):
    type: Literal["CloseLease"]
    cost: LeaseCost

@final
class Launched(TypedDict):
    type: Literal["Launched"]
    returncode: int
    error: str

@final
class Refused(TypedDict):
    type: Literal["Refused"]
    cause: str
    hint: str

ToProcess: TypeAlias = WorkerJoined | WorkerLoss | RelayLost | Drain | LeaseFinal | DaskReady | DaskLost | DaskClosed | Digests | LeaseFailed | CloseLease | LeaseTerms | Launched | Refused

@final
class EntryResult(TypedDict):
    type: Literal["EntryResult"]
    value: Any
    refusal: NotRequired[Refused | None]

@final
class Listening(TypedDict):
    type: Literal["Listening"]
    contact: str

@final
class MpiRequest(TypedDict):
    type: Literal["MpiRequest"]
    args: list[str]
    tasks: int
    cores_per_task: int
    gpus: int
    directory: str
    environment: dict[str, str | None]

@final
class PieceFailed(TypedDict):
    step: str
    piece: str
    node: str | None
    cause: str
    error: str

@final
class PieceFailure(TypedDict):
    type: Literal["PieceFailure"]
    event: PieceFailed

@final
class UseDask(TypedDict):
    type: Literal["UseDask"]
    scratch: NotRequired[str | None]

@final
class AskDigests(TypedDict):
    type: Literal["AskDigests"]
    variables: list[str]

@final
class Pretence(TypedDict):
    nodes: NotRequired[int | None]
    cores_per_node: NotRequired[int | None]
    memory_per_node: NotRequired[int | None]
    gpus_per_node: NotRequired[int | None]

@final
class StartPool(TypedDict):
    type: Literal["StartPool"]
    path: list[str]
    preload: list[str]
    step: Any
    shared: Any
    pretence: Pretence
    fills: bool

@final
class Stop(TypedDict):
    type: Literal["Stop"]

FromProcess: TypeAlias = EntryResult | Listening | MpiRequest | PieceFailure | UseDask | AskDigests | CloseLease | StartPool | Stop

@final
class OwnMemory(TypedDict):
    peak_mib: NotRequired[int | None]
    held_mib: NotRequired[int | None]
    largest_subprocess_mib: NotRequired[int | None]
    dependencies: Any

@final
class Verdict(TypedDict):
    execution: NotRequired[str | None]
    baseline: str | None
    properties: str | None
    cf: NotRequired[str | None]
    error: str | None
    traceback: NotRequired[str | None]
    cached: NotRequired[bool | None]
    elapsed_seconds: NotRequired[float | None]
    baseline_diffs: NotRequired[Any | None]
    memory: NotRequired[OwnMemory | None]
    pictures: NotRequired[list[str] | None]
    unwatched: NotRequired[list[str] | None]
    set_aside: NotRequired[list[str] | None]

@final
class SetUpRequest(TypedDict):
    work_dir: str
    suite: str
    config_file: str | None
    baseline_dir: str | None
    machine: str | None
    clean: bool
    options: dict[str, dict[str, str]]

@final
class SetUpTasks(TypedDict):
    source: str | None
    tasks: list[str]
    numbers: list[str]
    cached: list[str]
    free_running: list[str]
    request: SetUpRequest

@final
class JobScript(TypedDict):
    warnings: list[str]
    file: NotRequired[str | None]
    submit: NotRequired[str | None]
    nodes: NotRequired[int | None]

@final
class SetUpSummary(TypedDict):
    suite: str
    work_dir: str
    tasks: list[str]
    steps: int
    cached: int
    target_cores: int
    minimum_cores: int
    job: JobScript

import watchbill.commands.setting_up

_SetUpTasks: SetUpTasks
_SetUpTasks_result: SetUpSummary = watchbill.commands.setting_up.set_up_tasks(**_SetUpTasks)

@final
class SetUpSuite(TypedDict):
    source: str | None
    component: str
    suite: str
    request: SetUpRequest

import watchbill.commands.setting_up

_SetUpSuite: SetUpSuite
_SetUpSuite_result: SetUpSummary = watchbill.commands.setting_up.set_up_suite(**_SetUpSuite)

@final
class UpdateCache(TypedDict):
    steps: list[str]
    date: str | None
    dry_run: bool

@final
class CacheCopy(TypedDict):
    output: str
    copy: str

@final
class CacheUpdate(TypedDict):
    copies: list[CacheCopy]
    maps: list[str]

import watchbill.setup.cache

_UpdateCache: UpdateCache
_UpdateCache_result: CacheUpdate = watchbill.setup.cache.update_cache(**_UpdateCache)

@final
class LoadPlan(TypedDict):
    directory: str
    suite: str | None
    mode: str
    steps: list[str]
    skip_steps: list[str]
    declared_edges_only: bool
    locked: bool

import watchbill.commands.planning

_LoadPlan: LoadPlan
_LoadPlan_result: Any = watchbill.commands.planning.load_plan(**_LoadPlan)

@final
class ListTasks(TypedDict):
    source: str | None
    expression: str | None
    number: int | None

@final
class StepRow(TypedDict):
    name: str
    path: str

@final
class TaskRow(TypedDict):
    number: int
    path: str
    name: str
    component: str
    subdir: str
    steps: list[StepRow]

import watchbill.commands.listing

_ListTasks: ListTasks
_ListTasks_result: list[TaskRow] = watchbill.commands.listing.list_tasks(**_ListTasks)

@final
class ListMachines(TypedDict):
    source: str | None

@final
class MachineRow(TypedDict):
    name: str
    files: list[str]

import watchbill.commands.listing

_ListMachines: ListMachines
_ListMachines_result: list[MachineRow] = watchbill.commands.listing.list_machines(**_ListMachines)

@final
class ListSuites(TypedDict):
    source: str | None

@final
class SuiteRow(TypedDict):
    component: str
    name: str
    file: str
    tasks: list[str]
    error: NotRequired[str | None]

import watchbill.commands.listing

_ListSuites: ListSuites
_ListSuites_result: list[SuiteRow] = watchbill.commands.listing.list_suites(**_ListSuites)

@final
class WriteJobScript(TypedDict):
    directory: str
    suite: str | None
    nodes: int | None

import watchbill.commands.planning

_WriteJobScript: WriteJobScript
_WriteJobScript_result: JobScript = watchbill.commands.planning.write_job_script(**_WriteJobScript)

@final
class View(TypedDict):
    work_dir: str
    copy: str
    decoy: str
    scratch: str

@final
class Surroundings(TypedDict):
    view: View
    libraries: list[str]
    tolerated: list[str]

@final
class Territory(TypedDict):
    directory: str
    nested: list[str]
    inputs: list[str]
    outputs: list[str]

@final
class StepBrief(TypedDict):
    territory: Territory
    notebooks: str
    decoy: str
    watched: bool
    memory_mib: int | None

@final
class Brief(TypedDict):
    surroundings: Surroundings
    steps: dict[str, StepBrief]
    loaders: StepBrief
    modules: list[str]
    warm: str | None
    traced: bool

@final
class TracerAssignment(TypedDict):
    surroundings: Surroundings
    territory: Territory
    notebooks: str

@final
class TracerMessage(TypedDict):
    user_code: bool
    piece: NotRequired[str | None]
    cores: NotRequired[int | None]
    fresh: NotRequired[bool | None]

@final
class SourceLine(TypedDict):
    file: str
    line: int
    direct: bool

@final
class NotebookEntry(TypedDict):
    kind: str
    subject: str
    action: str
    piece: NotRequired[str | None]
    program: NotRequired[str | None]
    stack: NotRequired[int | None]
    origin: NotRequired[int | None]
    at: NotRequired[SourceLine | None]
    missing: NotRequired[bool | None]
    busy: NotRequired[int | None]
    peak: NotRequired[int | None]
    limit: NotRequired[int | None]
    text: NotRequired[str | None]
    fix: NotRequired[str | None]
    writer: NotRequired[int | None]

@final
class Violation(TypedDict):
    rule: str
    subject: str
    message: str
    fix: str
    file: str | None
    line: int | None
    piece: str | None
    writer: str | None
    kept_in_order: NotRequired[bool | None]

@final
class StepReport(TypedDict):
    path: str
    checked_at: float
    status: str
    reason: NotRequired[str | None]
    files_checked: bool
    violations: list[Violation]
    unchecked: list[str]

@final
class CheckReport(TypedDict):
    version: int
    passed: bool
    steps: list[StepReport]

@final
class FindSurroundings(TypedDict):
    view: View

import watchbill.check.origin

_FindSurroundings: FindSurroundings
_FindSurroundings_result: Surroundings = watchbill.check.origin.find_surroundings(**_FindSurroundings)

@final
class Locate(TypedDict):
    stacks: list[str]
    modules: list[str]

import watchbill.check.origin

_Locate: Locate
_Locate_result: list[SourceLine | None] = watchbill.check.origin.locate(**_Locate)

@final
class ModuleEntry(TypedDict):
    module: str
    file: NotRequired[str | None]

@final
class PythonEntry(TypedDict):
    runner: str
    warm: NotRequired[str | None]
    observe: bool
    path: list[str]
    imports: list[ModuleEntry]
    waived_rules: NotRequired[list[str] | None]
    ordered_tasks: NotRequired[bool | None]

@final
class SharedEntry(TypedDict):
    key: str
    name: str
    memory_mib: int
    recipe: str
    recipe_file: NotRequired[str | None]

@final
class TaskEntry(TypedDict):
    path: str
    steps: list[str]
    log: NotRequired[str | None]

@final
class PoolEntry(TypedDict):
    workers: int
    min_workers: int
    cores_per_worker: int
    pieces_per_worker: int
    retries: int
    engine: NotRequired[str | None]

@final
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
    max_tasks_per_node: NotRequired[int | None]
    may_span_nodes: NotRequired[bool | None]
    alone: NotRequired[bool | None]
    full_width: NotRequired[bool | None]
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

@final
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

@final
class Listing(TypedDict):
    time: int
    modified: int

@final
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
