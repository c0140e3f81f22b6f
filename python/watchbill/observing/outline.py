"""A module's source, taken apart into top-level statements and the bodies of functions.

Each part has a digest of its syntax tree, in which comments, layout and docstrings have no place.
Names are given as chains from the top: `os.path.join`, or `TABLE` in the module `tides`, is
("os", "path", "join") or ("tides", "TABLE").
"""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from watchbill.base.fingerprint import digest

Chain = tuple[str, ...]
ANY_MODULE: Chain = ("*",)

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OWN_NAMESPACE = frozenset({"globals", "eval", "exec"})
_PURE_METHODS = frozenset({*dir(str), *dir(Path), "items", "keys", "values", "get", "copy"})
# These act on files or print. The process is the same afterwards.
_WITHOUT_STATE = (
    "makedirs",
    "mkdir",
    "rmtree",
    "symlink",
    "system",
    "info",
    "debug",
    "warning",
    "warn",
)
_IMPORTERS = frozenset({"import_module", "__import__"})


@dataclass(eq=False)
class Part:
    label: str  # what a message calls it
    lines: range
    statement: Part | None = None  # for a function: the top-level statement that holds it
    is_method: bool = False
    digest: str = ""
    binds: set[str] = field(default_factory=set)  # names of the module
    uses: set[Chain] = field(default_factory=set)
    changes: set[Chain] = field(default_factory=set)  # what it may alter in place
    touches: set[Chain] = field(default_factory=set)  # the same, if that is no library
    calls: set[Chain] = field(default_factory=set)  # called for their effect alone
    callees: set[Chain] = field(default_factory=set)  # called in any way
    functions: list[Part] = field(default_factory=list)  # those defined directly in it


@dataclass
class Outline:
    statements: list[Part] = field(default_factory=list)
    functions: dict[str, list[Part]] = field(default_factory=dict)  # by qualified name
    lambdas: list[Part] = field(default_factory=list)
    imported: dict[str, set[Chain]] = field(default_factory=dict)  # what each such name stands for
    starred: list[Chain] = field(default_factory=list)  # from these, import *
    digest: str = ""


@functools.lru_cache(4096)
def outline_of(text: str, module: str, is_package: bool) -> Outline | None:
    """None if the text is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Reader(module, is_package, "__doc__" in text).read(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return None


@dataclass
class _Scope:
    part: Part
    prefix: str = ""  # of the qualified names of what is defined in it
    local: frozenset[str] = frozenset()
    imported: dict[str, set[Chain]] = field(default_factory=dict)
    aliases: dict[str, list[ast.expr]] = field(default_factory=dict)
    in_class: bool = False


class _Reader:
    def __init__(self, module: str, is_package: bool, keeps_docstrings: bool) -> None:
        self._module = tuple(module.split("."))
        self._package = self._module if is_package else self._module[:-1]
        self._keeps_docstrings = keeps_docstrings
        self._outline = Outline()

    def read(self, tree: ast.Module) -> Outline:
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, ast.ClassDef, *_DEFINITIONS)):
                is_documented = ast.get_docstring(node, clean=False) is not None
                del node.body[: int(is_documented and not self._keeps_docstrings)]
        self._outline.digest = digest(ast.dump(tree))
        aliases = _aliases_in(tree.body)
        for node in _statements_of(tree):
            start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            part = Part("", range(start, (node.end_lineno or start) + 1))
            part.binds = {name for name in _bound_in([node]) if name != "*"}
            part.label = ", ".join(sorted(part.binds)) or "a top-level statement"
            self._visit(node, _Scope(part, imported=self._outline.imported, aliases=aliases))
            part.digest = digest(ast.dump(node))  # the visit has taken the functions' bodies out
            self._outline.statements.append(part)
        return self._outline

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return self._import(node, scope)
        if isinstance(node, (ast.ClassDef, *_DEFINITIONS)):
            return self._definition(node, scope)
        if isinstance(node, ast.Call) and (called := _words(node.func)):
            scope.part.callees |= self._chains(called, scope)
            if called[1:] and called[-1] not in _PURE_METHODS and scope.part.statement is None:
                scope.part.touches |= self._chains(called[:-1], scope)
        if isinstance(node, ast.Lambda) and not scope.prefix:
            self._lambda(node, scope)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            self._call_for_effect(node.value, scope)
        elif isinstance(node, ast.Call) and _words(node.func)[-1:] in [(n,) for n in _IMPORTERS]:
            name = (
                node.args[0].value if node.args and isinstance(node.args[0], ast.Constant) else ""
            )
            is_plain = isinstance(name, str) and name[:1].isidentifier()
            scope.part.uses.add(tuple(str(name).split(".")) if is_plain else ANY_MODULE)
        elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            is_in_place = isinstance(node, ast.Attribute | ast.Subscript)
            if is_in_place or scope.part.statement:  # or else it only binds a name
                self._change(node, scope, follows_aliases=is_in_place)
        if isinstance(node, ast.Name | ast.Attribute) and (words := _words(node)):
            return self._use(words, scope)
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope)
        return None

    def _chains(self, words: Chain, scope: _Scope) -> set[Chain]:
        if scope.part.statement and words[0] in scope.imported:
            return {target + words[1:] for target in scope.imported[words[0]]}
        return set() if words[0] in scope.local else {self._module + words}

    def _use(self, words: Chain, scope: _Scope) -> None:
        scope.part.uses |= self._chains(words, scope)
        if words[0] in _OWN_NAMESPACE:
            scope.part.uses.add(self._module)
        if words[:2] == ("sys", "modules"):
            scope.part.uses.add(ANY_MODULE)

    def _change(self, node: ast.AST, scope: _Scope, follows_aliases: bool) -> None:
        if words := _root_words(node):
            scope.part.changes |= self._chains(words, scope)
            for source in scope.aliases.get(words[0], ()) if follows_aliases else ():
                self._change(source, scope, follows_aliases=False)

    def _call_for_effect(self, call: ast.Call, scope: _Scope) -> None:
        if _root_words(call.func)[-1:] in [(name,) for name in _WITHOUT_STATE]:
            return
        if words := _root_words(call.func):
            scope.part.calls |= self._chains(words, scope)
        if isinstance(call.func, ast.Attribute):
            self._change(call.func.value, scope, follows_aliases=True)
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if isinstance(argument, ast.Name):
                self._change(argument, scope, follows_aliases=False)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        for alias in node.names:
            target = tuple(alias.name.split("."))
            if isinstance(node, ast.ImportFrom):
                above = self._package[: len(self._package) - node.level + 1] if node.level else ()
                target = (*above, *filter(None, (node.module or "").split(".")), *target)
            elif alias.asname is None:
                target = target[:1]
            if alias.name == "*":
                self._outline.starred.append(target[:-1])
            else:
                scope.imported.setdefault(alias.asname or target[-1], set()).add(target)

    def _definition(
        self, node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, scope: _Scope
    ) -> None:
        for decorator in node.decorator_list:  # as in @PLOTS.register
            called = decorator.func if isinstance(decorator, ast.Call) else decorator
            if words := _root_words(called):
                scope.part.callees |= self._chains(words, scope)
                scope.part.touches |= self._chains(words, scope) if words[1:] else set()
        body, node.body = node.body, []
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope)
        name = scope.prefix + node.name
        if isinstance(node, ast.ClassDef):
            node.body = body
            inner = _Scope(scope.part, f"{name}.", scope.local, scope.imported, {}, in_class=True)
        else:
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            part = Part(name, lines, scope.part.statement or scope.part, scope.in_class)
            scope.part.functions.append(part)
            if any("cache" in ast.unparse(each) for each in node.decorator_list):
                part.touches.add((*self._module, name.partition(".")[0]))  # a call fills it
            self._outline.functions.setdefault(name, []).append(part)
            arguments = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            local = (scope.local | arguments | _bound_in(body)) - _declared_global(body)
            imported = dict(scope.imported) if scope.part.statement else {}
            inner = _Scope(part, f"{name}.<locals>.", frozenset(local), imported, _aliases_in(body))
        for statement in body:
            self._visit(statement, inner)
        if not inner.in_class:
            # A method's signature matters only to those who call it.
            whole = [node.args, *body] if scope.in_class else body  # type: ignore[union-attr]
            inner.part.digest = digest("".join(map(ast.dump, whole)))
            if scope.in_class:
                node.args = node.returns = None  # type: ignore[union-attr]

    def _lambda(self, node: ast.Lambda, scope: _Scope) -> None:
        """One that is handed to a step counts without the statement that hands it over."""
        part = Part("a lambda", range(node.lineno, node.lineno + 1), digest=digest(ast.dump(node)))
        self._visit(node.body, _Scope(part, "<lambda>", scope.local, scope.imported))
        self._outline.lambdas.append(part)


def _statements_of(tree: ast.Module) -> Iterator[ast.stmt]:
    """With an import split by name, and without what runs only in a script."""
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                one = type(node)(**{**dict(ast.iter_fields(node)), "names": [alias]})
                yield ast.copy_location(one, node)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            yield node
        else:
            yield from node.orelse


def _in_scope(nodes: list[ast.stmt]) -> Iterator[ast.AST]:
    """Every node, short of those that have a scope of their own."""
    waiting: list[ast.AST] = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, (ast.ClassDef, ast.Lambda, *_DEFINITIONS)):
            waiting += ast.iter_child_nodes(node)


def _bound_in(nodes: list[ast.stmt]) -> set[str]:
    names = set()
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def _declared_global(nodes: list[ast.stmt]) -> set[str]:
    return {
        name for node in _in_scope(nodes) if isinstance(node, ast.Global) for name in node.names
    }


def _aliases_in(nodes: list[ast.stmt]) -> dict[str, list[ast.expr]]:
    """What a name may be another name for, or a part of: `row` in `for row in TABLE.values()`."""
    aliases: dict[str, list[ast.expr]] = {}
    for node in _in_scope(nodes):
        if isinstance(node, ast.For):
            targets, source = [node.target], node.iter
            while isinstance(source, ast.Call):
                is_method = isinstance(source.func, ast.Attribute) or not source.args
                source = source.func if is_method else source.args[0]
        elif isinstance(node, ast.Assign):
            targets, source = node.targets, node.value
        else:
            continue
        for name in (each for target in targets for each in ast.walk(target)):
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                aliases.setdefault(name.id, []).append(source)
    return aliases


def _words(node: ast.AST) -> Chain:
    """("a", "b") for `a.b`, and () for any other kind of expression."""
    if isinstance(node, ast.Attribute) and (words := _words(node.value)):
        return (*words, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _root_words(node: ast.AST) -> Chain:
    """("a", "b") for `a.b[0].c` too."""
    while not (words := _words(node)) and isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return words
