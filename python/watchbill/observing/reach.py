"""Which parts of the user's modules a result rests on.

They are the functions that ran, the top-level statements that make or alter whatever those name,
and the functions that such statements called. A statement that alters a library, as setting
`rcParams` does, counts for every result. Where a name is looked up by text, as with `getattr` on a
module, all of that module's statements count.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from watchbill.observing.outline import Chain, Part
from watchbill.observing.program import Name, Program

_DECLARING = ("__init__", "setup", "configure")


class Reach:
    """`ran` are the functions that ran, or None if any that are named may have.

    `roots` are the dotted names of the classes, functions and modules that the work began from.
    """

    def __init__(self, program: Program, ran: Collection[Part] | None, roots: list[str]) -> None:
        self.parts: set[Part] = set()
        self.libraries: set[str] = set()
        self._program = program
        self._is_exact = ran is not None
        self._roots = set(roots)
        self._names: set[Name] = set()
        self._declaring: list[Part] = []
        self._waiting = [*(ran or ()), *program.for_all]
        self.extend(roots)

    def extend(self, roots: Iterable[str]) -> None:
        for root in roots:
            self._follow(tuple(root.split(".")))
        while self._waiting:
            if (part := self._waiting.pop()) not in self.parts:
                self._add(part)

    def declarations(self) -> set[Part]:
        """The methods that declared the step, and their helpers, but not the data they used.

        What they made of that is in the step's attributes. Following it would lead, by way of the
        component, to the declaration of every other step.
        """
        found = set(waiting := list(self._declaring))
        while waiting:
            chains = waiting.pop().callees
            helpers = {part for chain in chains for part in self._program.definitions(chain)}
            fresh = {part for part in helpers - found if self._may_have_run(part)}
            found |= fresh
            waiting += fresh
        return found

    def _may_have_run(self, function: Part) -> bool:
        return not self._is_exact or function in self._program.ran_earlier

    def _add(self, part: Part) -> None:
        self.parts.add(part)
        if part.statement is not None:
            self._waiting.append(part.statement)
        for function in filter(self._may_have_run, part.functions):
            owner, _, method = f"{self._program.home[part]}.{function.label}".rpartition(".")
            declares = method in _DECLARING and owner in self._roots
            (self._declaring if declares else self._waiting).append(function)
        for chain in part.uses:
            self._follow(chain)

    def _follow(self, chain: Chain) -> None:
        program, chains = self._program, [chain]
        while chains:
            names, libraries = program.resolve(chains.pop())
            self.libraries |= libraries
            for name in names - self._names:
                self._names.add(name)
                self._waiting += (*program.binders(name), *program.changers(name))
                module, attribute = name
                for statement in () if attribute else program.outlines[module].statements:
                    self._waiting.append(statement)
                    chains += ((*module.split("."), each) for each in statement.binds)
