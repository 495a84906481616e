"""Restores Python 2's rules on where names live, and on how generators end."""

import ast
import copy
from collections.abc import Iterator
from typing import Any

from sampan.legacy._python2.semantics import bound_names
from sampan.legacy._python2.syntax import RUNTIME

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _own_nodes(scope: ast.AST, stop: tuple[type, ...]) -> Iterator[ast.AST]:
    """Walk a scope, giving the nodes of the types in `stop` but nothing within them."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, stop):
            pending.extend(ast.iter_child_nodes(node))


def _free_reads(node: ast.AST) -> set[str]:
    """Return the names read in `node`, but for those that a comprehension binds itself."""
    names = set()
    for each in _own_nodes(node, _COMPREHENSIONS):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load):
            names.add(each.id)
        elif isinstance(each, _COMPREHENSIONS):
            names |= _free_reads(each) - _variables(each)
    return names


def _variables(comprehension: Any) -> set[str]:
    return {name for loop in comprehension.generators for name in bound_names(loop.target)}


def _placed(statement: ast.stmt, at: ast.AST) -> ast.stmt:
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


def _lambda(names: list[str], body: ast.expr) -> ast.Lambda:
    parameters = [ast.arg(name) for name in names]
    return ast.Lambda(ast.arguments([], parameters, None, [], [], None, []), body)


def _leak_variables(scope: ast.AST) -> None:
    """Let a list comprehension's variables outlive it, where the scope reads them."""
    read = _free_reads(scope)
    for node in list(_own_nodes(scope, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef))):
        if not isinstance(node, ast.ListComp):
            continue
        # Python 3 refuses `:=` to a name over which a comprehension within loops.
        within = [each for each in ast.walk(node) if isinstance(each, _COMPREHENSIONS)][1:]
        leaking = read.difference(*map(_variables, within))
        for loop in node.generators:
            assignments: list[ast.expr] = []
            for name in ast.walk(loop.target):
                if isinstance(name, ast.Name) and name.id in leaking:
                    outer, name.id = ast.Name(name.id, ast.Store()), f"__each_{name.id}__"
                    assignments.append(ast.NamedExpr(outer, ast.Name(name.id, ast.Load())))
            if assignments:
                loop.ifs.insert(0, ast.Tuple(assignments, ast.Load()))


def _hoist_globals(function: ast.FunctionDef) -> list[Any]:
    """Return the function's `global` statements, which could once follow a use of the name."""
    nodes = _own_nodes(function, (*_FUNCTIONS, ast.ClassDef))
    found = [node for node in nodes if isinstance(node, ast.Global)]
    hoisted = [copy.copy(node) for node in found]
    for node in found:
        node.names = [RUNTIME]  # a statement must stay, and this one changes nothing
    return hoisted


class Scopes(ast.NodeTransformer):
    """Rewrites tuple parameters, comprehensions, exception handlers and generators."""

    def __init__(self, tuple_parameters: dict[str, str]) -> None:
        self._tuple_parameters = tuple_parameters
        self._class_names: set[str] = set()
        self._depth = 0

    def _unpackings(self, arguments: ast.arguments) -> list[Any]:
        return [
            _placed(ast.parse(f"{self._tuple_parameters[each.arg]} = {each.arg}").body[0], each)
            for each in arguments.args
            if each.arg in self._tuple_parameters
        ]

    def _visit_scope(self, node: ast.AST, class_names: set[str]) -> None:
        outer, self._class_names = self._class_names, class_names
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        self._class_names = outer

    def visit_Module(self, node: ast.Module) -> ast.Module:
        """Leak comprehensions' variables into the module."""
        _leak_variables(node)
        self.generic_visit(node)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """Unpack tuple parameters, and let StopIteration end a generator."""
        _leak_variables(ast.Module(node.body, []))
        self._visit_scope(node, set())
        start = 0 if ast.get_docstring(node) is None else 1
        body = _hoist_globals(node) + self._unpackings(node.args) + node.body[start:]
        if any(isinstance(each, ast.Yield) for each in _own_nodes(node, _FUNCTIONS)):
            stop = ast.ExceptHandler(ast.Name("StopIteration", ast.Load()), None, [ast.Return()])
            body = [ast.copy_location(ast.Try(body, [stop], [], []), body[0])]
        node.body[start:] = body
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        """Unpack tuple parameters, in a comprehension as no statement fits here."""
        self._visit_scope(node, set())
        loops = [
            ast.comprehension(each.targets[0], ast.Tuple([each.value], ast.Load()), [], 0)
            for each in self._unpackings(node.args)
        ]
        if loops:
            node.body = ast.Subscript(ast.ListComp(node.body, loops), ast.Constant(0), ast.Load())
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        """Note the variables of the class's body."""
        assignments = [each for each in node.body if isinstance(each, ast.Assign)]
        self._visit_scope(node, {name for each in assignments for name in _assigned(each)})
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        """Let a comprehension in a class's body see the class's variables."""
        names = sorted(self._class_names & (_free_reads(node) - _variables(node)))
        self._visit_scope(node, set())
        if not names:
            return node
        values: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names]
        return ast.copy_location(ast.Call(_lambda(names, node), values, []), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        """Let a function do `import *`, if only into the module's names."""
        if not self._depth or node.names[0].name != "*":
            return node
        statement = ast.parse(f"{RUNTIME}.execute({ast.unparse(node)!r}, globals())").body[0]
        return _placed(statement, node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        """Keep the exception's name bound after the handler."""
        self.generic_visit(node)
        if node.name:
            keep = ast.Assign(
                [ast.Name(node.name, ast.Store())], ast.Name("__caught__", ast.Load())
            )
            node.name = "__caught__"
            node.body.insert(0, keep)
        return node


def _assigned(statement: ast.Assign) -> set[str]:
    return {name for target in statement.targets for name in bound_names(target)}
