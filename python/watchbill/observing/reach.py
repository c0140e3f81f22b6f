"""Which parts of the user's modules a result rests on.

They are the functions that ran, the top-level statements that make or alter whatever those name,
and the functions that such statements called. A statement that alters a library, as setting
`rcParams` does, counts for every result. Where a name is looked up by text, as with `getattr` on a
module, all of that module's statements count.
"""

from __future__ import annotations

import functools
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from watchbill.observing.calls import Ran
from watchbill.observing.outline import ANY_MODULE, Chain, Outline, Part, outline_of
from watchbill.observing.snapshot import Module

_LONGEST_CHAIN = 16  # `from .plot import plot` would otherwise lead on for ever

Name = tuple[str, str]  # a module and a name in it; "" for the module as a whole


@dataclass
class Reached:
    parts: dict[Part, str] = field(default_factory=dict)  # with the module of each
    libraries: set[str] = field(default_factory=set)


class Program:
    """The outlines of a set of modules. `at_import` and `at_set_up` are None if unknown.

    What ran at import is also unknown for the `late` modules, which a step itself imported.
    """

    def __init__(
        self,
        modules: dict[str, Module],
        late: Collection[str],
        at_import: Ran | None,
        at_set_up: Ran | None,
    ) -> None:
        self._late = late
        self.modules = modules
        self.outlines = {
            name: outline_of(text or "", name, file.endswith("/__init__.py")) or Outline()
            for name, (file, text) in modules.items()
        }
        self._at_import = self._named(at_import)
        self._earlier = None
        if self._at_import is not None and (in_set_up := self._named(at_set_up)) is not None:
            self._earlier = self._at_import | in_set_up
        self._prefixes = {
            tuple(words[:end])
            for words in (name.split(".") for name in modules)
            for end in range(1, len(words) + 1)
        }
        self._binding: dict[Name, list[Part]] = defaultdict(list)
        self.home: dict[Part, str] = {}  # the module of each
        for module, outline in self.outlines.items():
            for part in outline.statements:
                for name in part.binds:
                    self._binding[module, name].append(part)
            functions = (part for parts in outline.functions.values() for part in parts)
            for part in (*outline.statements, *functions, *outline.lambdas):
                self.home[part] = module
        self.resolve = functools.cache(self._resolve)
        self._index_earlier_work()

    def _named(self, ran: Ran | None) -> set[Part] | None:
        if ran is None:
            return None
        return {
            part
            for module, (file, _) in self.modules.items()
            for name, _ in ran.get(file, ())
            for part in self.outlines[module].functions.get(name, ())
        }

    def _resolve(self, chain: Chain) -> tuple[set[Name], set[str]]:
        """The names of the user's that a chain passes through, and the libraries that it ends in."""
        names: set[Name] = set()
        libraries: set[str] = set()
        waiting, known = [chain], {chain}
        while waiting:
            chain = waiting.pop()
            if chain == ANY_MODULE:
                names.update((module, "") for module in self.outlines)
            elif chain and chain[:1] not in self._prefixes:
                libraries.add(chain[0])
            for end in range(1, len(chain) + 1):
                if (outline := self.outlines.get(module := ".".join(chain[:end]))) is None:
                    continue
                name, rest = "".join(chain[end : end + 1]), chain[end + 1 :]
                names.add((module, name))
                further = [target + rest for target in outline.imported.get(name, ())]
                if (module, name) not in self._binding:
                    further += [star + chain[end:] for star in outline.starred]
                fresh = {each[:_LONGEST_CHAIN] for each in further} - known
                known |= fresh
                waiting += fresh
        return names, libraries

    def _index_earlier_work(self) -> None:
        """Of the code that ran as the modules were imported: who alters, and who uses, each name."""
        self._changers: dict[Name, list[Part]] = defaultdict(list)
        self._users: dict[Name, list[Part]] = defaultdict(list)
        self._for_all: list[Part] = []
        words: dict[str, set[str]] = defaultdict(set)
        for part, module in self.home.items():
            words[module].update(*part.uses)
            if part in self.outlines[module].lambdas:
                continue
            is_known = self._at_import is not None and module not in self._late
            if part.statement is not None:
                if is_known and part not in (self._at_import or ()):
                    continue
                if not is_known and part.is_method and not part.label.endswith("__"):
                    continue
            for chain in part.uses if is_known else part.callees:
                for name in self.resolve(chain)[0]:
                    self._users[name].append(part)
            for chain in part.changes:
                for name in self.resolve(chain)[0]:
                    if name[1] not in self.outlines[name[0]].imported:
                        self._changers[name].append(part)
            libraries = set[str]().union(
                *(self.resolve(each)[1] for each in part.changes | part.calls)
            )
            if libraries - {"watchbill"} and not part.is_method:
                self._for_all.append(part)
        for module, outline in self.outlines.items():
            # An import that nothing uses is there for what it does.
            if not self.modules[module].file.endswith("/__init__.py"):
                self._for_all += (
                    part
                    for part in outline.statements
                    if part.binds and part.binds <= outline.imported.keys() - words[module]
                    if not all(
                        target[0] in sys.stdlib_module_names
                        for name in part.binds
                        for target in outline.imported[name]
                    )
                )

    def reach(self, functions: Iterable[Part], roots: Iterable[Chain], exact: bool) -> Reached:
        """From the `functions` that ran, which are all that did if `exact`, and the `roots`."""
        reached = Reached()
        names: set[Name] = set()
        traced: set[Part] = set()
        waiting = list(functions)

        def follow(chain: Chain) -> None:
            found, libraries = self.resolve(chain)
            reached.libraries |= libraries
            for name in found - names:
                names.add(name)
                module, attribute = name
                waiting.extend(self._binding.get(name, ()))
                waiting.extend(self._with_callers(self._changers.get(name, ()), traced))
                if not attribute:
                    waiting.extend(self.outlines[module].statements)
                    for each in {
                        each for part in self.outlines[module].statements for each in part.binds
                    }:
                        follow((*module.split("."), each))

        waiting += self._with_callers(self._for_all, traced)
        for chain in roots:
            follow(chain)
        while waiting:
            if (part := waiting.pop()) in reached.parts:
                continue
            reached.parts[part] = self.home[part]
            if part.statement is not None:
                waiting.append(part.statement)
            earlier = self._earlier if exact else None
            waiting += (each for each in part.functions if earlier is None or each in earlier)
            for chain in part.uses:
                follow(chain)
        return reached

    def _with_callers(self, parts: Iterable[Part], traced: set[Part]) -> Iterator[Part]:
        """A function alters something on behalf of the top-level statements that lead to it."""
        for part in parts:
            found, waiting = {part}, [part]
            while waiting and part not in traced:
                statement = waiting.pop().statement
                for name in statement.binds if statement else ():
                    fresh = set(self._users.get((self.home[statement], name), ())) - found
                    found |= fresh
                    waiting += fresh
            if part not in traced and any(each.statement is None for each in found):
                yield from found
            traced.add(part)
