# Written from the C++ structs by `make types`. Do not edit it.

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

class OwnMemory(TypedDict):
    peak_mib: NotRequired[int | None]
    held_mib: NotRequired[int | None]
    largest_subprocess_mib: NotRequired[int | None]
    dependencies: Any

class Verdict(TypedDict):
    execution: NotRequired[str | None]
    baseline: str | None
    properties: str | None
    error: str | None
    traceback: NotRequired[str | None]
    cached: NotRequired[bool | None]
    elapsed_seconds: NotRequired[float | None]
    baseline_diffs: NotRequired[Any | None]
    memory: NotRequired[OwnMemory | None]
    pictures: NotRequired[list[str] | None]
    unwatched: NotRequired[list[str] | None]
    set_aside: NotRequired[list[str] | None]

class SetUpRequest(TypedDict):
    work_dir: str
    suite: str
    config_file: str | None
    baseline_dir: str | None
    machine: str | None
    clean: bool
    options: dict[str, dict[str, str]]

class SetUpTasks(TypedDict):
    source: str | None
    tasks: list[str]
    numbers: list[str]
    cached: list[str]
    free_running: list[str]
    request: SetUpRequest

class JobScript(TypedDict):
    warnings: list[str]
    file: NotRequired[str | None]
    submit: NotRequired[str | None]
    nodes: NotRequired[int | None]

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

class SetUpSuite(TypedDict):
    source: str | None
    component: str
    suite: str
    request: SetUpRequest

import watchbill.commands.setting_up

_SetUpSuite: SetUpSuite
_SetUpSuite_result: SetUpSummary = watchbill.commands.setting_up.set_up_suite(**_SetUpSuite)

class UpdateCache(TypedDict):
    steps: list[str]
    date: str | None
    dry_run: bool

class CacheCopy(TypedDict):
    output: str
    copy: str

class CacheUpdate(TypedDict):
    copies: list[CacheCopy]
    maps: list[str]

import watchbill.setup.cache

_UpdateCache: UpdateCache
_UpdateCache_result: CacheUpdate = watchbill.setup.cache.update_cache(**_UpdateCache)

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

class ListTasks(TypedDict):
    source: str | None
    expression: str | None
    number: int | None

class StepRow(TypedDict):
    name: str
    path: str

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

class ListMachines(TypedDict):
    source: str | None

class MachineRow(TypedDict):
    name: str
    files: list[str]

import watchbill.commands.listing

_ListMachines: ListMachines
_ListMachines_result: list[MachineRow] = watchbill.commands.listing.list_machines(**_ListMachines)

class ListSuites(TypedDict):
    source: str | None

class SuiteRow(TypedDict):
    component: str
    name: str
    file: str
    tasks: list[str]
    error: NotRequired[str | None]

import watchbill.commands.listing

_ListSuites: ListSuites
_ListSuites_result: list[SuiteRow] = watchbill.commands.listing.list_suites(**_ListSuites)

class View(TypedDict):
    work_dir: str
    copy: str
    decoy: str
    scratch: str

class Surroundings(TypedDict):
    view: View
    libraries: list[str]
    tolerated: list[str]

class Territory(TypedDict):
    directory: str
    nested: list[str]
    inputs: list[str]
    outputs: list[str]

class StepBrief(TypedDict):
    territory: Territory
    notebooks: str
    decoy: str
    watched: bool
    memory_mib: int | None

class Brief(TypedDict):
    surroundings: Surroundings
    steps: dict[str, StepBrief]
    loaders: StepBrief
    modules: list[str]
    warm: str | None
    traced: bool

class TracerAssignment(TypedDict):
    surroundings: Surroundings
    territory: Territory
    notebooks: str

class TracerMessage(TypedDict):
    user_code: bool
    piece: NotRequired[str | None]
    cores: NotRequired[int | None]
    fresh: NotRequired[bool | None]

class SourceLine(TypedDict):
    file: str
    line: int
    direct: bool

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

class Violation(TypedDict):
    rule: str
    subject: str
    message: str
    fix: str
    file: str | None
    line: int | None
    piece: str | None
    writer: str | None

class StepReport(TypedDict):
    path: str
    checked_at: float
    status: str
    reason: NotRequired[str | None]
    files_checked: bool
    violations: list[Violation]
    unchecked: list[str]

class CheckReport(TypedDict):
    version: int
    passed: bool
    steps: list[StepReport]

class FindSurroundings(TypedDict):
    view: View

import watchbill.check.origin

_FindSurroundings: FindSurroundings
_FindSurroundings_result: Surroundings = watchbill.check.origin.find_surroundings(**_FindSurroundings)

class Locate(TypedDict):
    stacks: list[str]
    modules: list[str]

import watchbill.check.origin

_Locate: Locate
_Locate_result: list[SourceLine | None] = watchbill.check.origin.locate(**_Locate)

class Listing(TypedDict):
    time: int
    modified: int
