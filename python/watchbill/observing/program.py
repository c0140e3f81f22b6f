"""The outlines of a set of modules, joined up: where each name leads, and who alters it."""

from __future__ import annotations

import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from watchbill.observing.calls import Ran
from watchbill.observing.outline import ANY_MODULE, Chain, Outline, Part, outline_of
from watchbill.observing.snapshot import Module

_LONGEST_CHAIN = 16  # `from .plot import plot` would otherwise lead on for ever

Name = tuple[str, str]  # a module and a name in it; "" for the module as a whole


class Resolved(NamedTuple):
    names: set[Name]  # of the user's, that a chain passes through
    libraries: set[str]  # that it ends in


class Program:
    """`at_import` and `at_set_up` are the functions that were seen to run then; None if unknown."""

    def __init__(
        self, modules: dict[str, Module], at_import: Ran | None, at_set_up: Ran | None
    ) -> None:
        self.modules = modules
        self.outlines = {
            name: outline_of(text or "", name, file.endswith("/__init__.py")) or Outline()
            for name, (file, text) in modules.items()
        }
        self.home: dict[Part, str] = {}  # the module of each
        self._binding: dict[Name, list[Part]] = defaultdict(list)
        for module, outline in self.outlines.items():
            functions = (part for parts in outline.functions.values() for part in parts)
            self.home |= dict.fromkeys((*outline.statements, *functions, *outline.lambdas), module)
            for part in outline.statements:
                for name in part.binds:
                    self._binding[module, name].append(part)
        self._packages = {name.partition(".")[0] for name in modules}
        self.resolve = functools.cache(self._resolve)

        # An edit may add a call at the top level, so what was seen to run there is not enough.
        statements = [part for each in self.outlines.values() for part in each.statements]
        called = self._called_by(statements)
        self._seen_at_import = self.named(at_import)
        self.ran_earlier = self.named(at_set_up) | (
            called if at_import is None else self._seen_at_import
        )
        self.ran_earlier |= self._compiled()
        self._callers: dict[Name, list[Part]] = defaultdict(list)
        self._users: dict[Name, list[Part]] = defaultdict(list)
        self._changers: dict[Name, list[Part]] = defaultdict(list)
        process_wide = [
            part for part in (*statements, *called, *self._seen_at_import) if self._index(part)
        ]
        self.changers = functools.cache(lambda name: self._with_callers(self._changers[name]))
        self.for_all = self._with_callers([*process_wide, *self._unused_imports()])

    def named(self, ran: Ran | None) -> set[Part]:
        return {
            part
            for module, (file, _) in self.modules.items()
            for name, _ in (ran or {}).get(file, ())
            for part in self.outlines[module].functions.get(name, ())
        }

    def statements_in(self, file: str) -> Iterator[Part]:
        for module, outline in self.outlines.items():
            yield from outline.statements if self.modules[module].file == file else ()

    def libraries_of(self, statement: Part) -> set[str]:
        """Those that it imports."""
        chains = ((*self.home[statement].split("."), name) for name in statement.binds)
        return {each for chain in chains for each in self.resolve(chain).libraries}

    def binders(self, name: Name) -> list[Part]:
        return self._binding.get(name, [])

    def definitions(self, chain: Chain) -> Iterator[Part]:
        """The functions that a call of the chain may run directly."""
        for name in self.resolve(chain).names:
            for part in (part for statement in self.binders(name) for part in statement.functions):
                method = part.label.rpartition(".")[2]
                if not part.is_method or method.endswith("__") or method == chain[-1]:
                    yield part

    def _resolve(self, chain: Chain) -> Resolved:
        found = Resolved(set(), set())
        waiting, known = [chain], {chain}
        while waiting:
            chain = waiting.pop()
            if chain == ANY_MODULE:
                found.names.update((module, "") for module in self.outlines)
            elif chain and chain[0] not in self._packages:
                found.libraries.add(chain[0])
            for end in range(1, len(chain) + 1):
                if (outline := self.outlines.get(module := ".".join(chain[:end]))) is None:
                    continue
                name, rest = "".join(chain[end : end + 1]), chain[end + 1 :]
                found.names.add((module, name))
                further = [target + rest for target in outline.imported.get(name, ())]
                if (module, name) not in self._binding:
                    further += [star + chain[end:] for star in outline.starred]
                fresh = {each[:_LONGEST_CHAIN] for each in further} - known
                known |= fresh
                waiting += fresh
        return found

    def _called_by(self, statements: list[Part]) -> set[Part]:
        called: set[Part] = set()
        waiting = list(statements)
        while waiting:
            part = waiting.pop()
            fresh = {each for chain in part.callees for each in self.definitions(chain)}
            fresh.update(part.functions if part.statement else ())  # as a decorator's inner one
            waiting += fresh - called
            called |= fresh
        return called

    def _compiled(self) -> set[Part]:
        """The functions that a library is handed, and may run without Python, as Numba does."""
        handed: set[Part] = set()
        for part in self.home:
            libraries = {each for chain in part.callees for each in self.resolve(chain).libraries}
            others = libraries - sys.stdlib_module_names - {"watchbill"}
            if "numba" in others or (others and part.statement is None):
                named = (each for chain in part.uses for each in self.definitions(chain))
                handed.update(part.functions, named)
        return handed | self._called_by(list(handed))

    def _index(self, part: Part) -> bool:
        """For code that runs at import. Returns whether it alters a library, and so the process."""
        for table, chains in ((self._callers, part.callees), (self._users, part.uses)):
            for name in {name for chain in chains for name in self.resolve(chain).names}:
                table[name].append(part)
        for name in {
            name for chain in part.changes | part.touches for name in self.resolve(chain).names
        }:
            if name[1] not in self.outlines[name[0]].imported:
                self._changers[name].append(part)
        altered = {
            each for chain in part.changes | part.calls for each in self.resolve(chain).libraries
        }
        return bool(altered - {"watchbill"}) and not part.is_method

    def _unused_imports(self) -> Iterator[Part]:
        """An import that nothing uses is there for what it does."""
        words: dict[str, set[str]] = defaultdict(set)
        for part, module in self.home.items():
            words[module].update(*part.uses)
        for module, outline in self.outlines.items():
            unused = {
                name
                for name, targets in outline.imported.items()
                if name not in words[module]
                and any(target[0] not in sys.stdlib_module_names for target in targets)
            }
            if not self.modules[module].file.endswith("/__init__.py"):
                yield from (part for part in outline.statements if part.binds & unused)

    def _with_callers(self, parts: Iterable[Part]) -> set[Part]:
        """A function alters something on behalf of the top-level statements that lead to it."""
        result: set[Part] = set()
        for part in set(parts):
            found, waiting = {part}, [part]
            while waiting:
                if (statement := (last := waiting.pop()).statement) is None:
                    continue
                for name in ((self.home[statement], each) for each in statement.binds):
                    # One that ran though nothing calls it by name was handed to something else.
                    handed = self._users[name] if last in self._seen_at_import else []
                    fresh = set(self._callers[name] or handed) - found
                    found |= fresh
                    waiting += fresh
            if any(each.statement is None for each in found):
                result |= found
        return result
