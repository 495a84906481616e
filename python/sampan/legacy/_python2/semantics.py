"""Sends each operation whose meaning changed to the runtime, which knows the operands' types."""

import ast
from typing import Any

from sampan.legacy._python2.attributes import GETTERS
from sampan.legacy._python2.syntax import RUNTIME

# These names must stay the real types, for `isinstance` and `dtype=`; only calls of them change.
_CONVERSIONS = {
    "bytearray": "to_bytearray",
    "bytes": "to_str",
    "float": "to_float",
    "int": "to_int",
    "long": "to_int",
    "str": "to_str",
}
_NO_ARRAYS = (ast.Constant, ast.Dict, ast.List, ast.ListComp, ast.Tuple)
_ORDERINGS = {ast.Lt: "less", ast.LtE: "at_most", ast.Gt: "greater", ast.GtE: "at_least"}


def bound_names(tree: ast.AST) -> set[str]:
    """Return every name that is given a value anywhere in `tree`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.add(node.name)
    return names


def _runtime(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(RUNTIME, ast.Load()), name, ast.Load())


def _call(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_runtime(name), list(arguments), []), at)


def _is_constant(node: ast.expr, *types: type) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in types


class Operations(ast.NodeTransformer):
    """Rewrites `/`, `%`, orderings, conversions and the attributes that Python 3 lacks."""

    def __init__(self, tree: ast.AST, futures: frozenset[str]) -> None:
        self._true_division = "division" in futures
        self._bound = bound_names(tree)
        self._classes: list[str] = []

    def _operator(self, operator: ast.operator, *operands: ast.expr) -> str | None:
        if isinstance(operator, ast.Mod):
            return "modulo"
        if isinstance(operator, ast.Div) and not self._true_division:
            return None if any(_is_constant(each, float) for each in operands) else "divide"
        return None

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """Rewrite `/` and `%`."""
        self.generic_visit(node)
        name = self._operator(node.op, node.left, node.right)
        return _call(name, node, node.left, node.right) if name else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        """Rewrite `/=`, evaluating the target once."""
        self.generic_visit(node)
        if self._operator(node.op, node.value) != "divide":
            return node
        target = node.target
        if isinstance(target, ast.Name):
            value = _call("divide_in_place", node, ast.Name(target.id, ast.Load()), node.value)
            return ast.copy_location(ast.Assign([target], value), node)
        if isinstance(target, ast.Attribute):
            name = ast.Constant(self._mangled(target.attr))
            call = _call("divide_attribute", node, target.value, name, node.value)
        else:
            key = ast.Subscript(_runtime("KEY"), target.slice, ast.Load())
            call = _call("divide_item", node, target.value, key, node.value)
        return ast.copy_location(ast.Expr(call), node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        """Rewrite `a[i] = x`, unless `a` can be no array or `x` none."""
        self.generic_visit(node)
        target, *others = node.targets
        if others or not isinstance(target, ast.Subscript) or isinstance(node.value, _NO_ARRAYS):
            return node
        if isinstance(target.slice, ast.Slice) or _is_constant(target.slice, str):
            return node
        key = target.slice
        if isinstance(key, ast.Tuple):  # it may hold slices
            key = ast.Subscript(_runtime("KEY"), key, ast.Load())
        call = _call("store_item", node, node.value, target.value, key)
        return ast.copy_location(ast.Expr(call), node)

    def _mangled(self, name: str) -> str:
        if self._classes and name.startswith("__") and not name.endswith("__"):
            return f"_{self._classes[-1].lstrip('_')}{name}"
        return name

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """Rewrite `<` and its kin, which once took any two values, None above all."""
        self.generic_visit(node)
        if test := self._string_type_test(node):
            return test
        name = _ORDERINGS.get(type(node.ops[0]))
        if name is None or len(node.ops) > 1:
            return node
        return _call(name, node, node.left, node.comparators[0])

    def _string_type_test(self, node: ast.Compare) -> ast.expr | None:
        """Make `type(x) == unicode` an `isinstance`, as both kinds of string have one type."""
        match node:
            case ast.Compare(
                left=ast.Call(func=ast.Name(id="type"), args=[value]),
                ops=[ast.Eq() | ast.Is() | ast.NotEq() | ast.IsNot() as operator],
                comparators=[ast.Name(id="str" | "unicode") as kind],
            ) if not self._bound & {"isinstance", "type", kind.id}:
                test: ast.expr = ast.Call(ast.Name("isinstance", ast.Load()), [value, kind], [])
                if isinstance(operator, (ast.NotEq, ast.IsNot)):
                    test = ast.UnaryOp(ast.Not(), test)
                return ast.copy_location(test, node)
        return None

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Rewrite `str(x)` and the like."""
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Name) and function.id in _CONVERSIONS:
            if function.id in self._bound:  # it may be the user's own here
                node.func = _call("conversion", function, function)
            else:
                node.func = ast.copy_location(_runtime(_CONVERSIONS[function.id]), function)
        elif "c_char_p" in (getattr(function, "id", None), getattr(function, "attr", None)):
            node.func = _call("over_bytes", function, function)  # ctypes needs its very own type
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        """Rewrite the reading of an attribute that some type has lost or changed."""
        self.generic_visit(node)
        if node.attr not in GETTERS or not isinstance(node.ctx, ast.Load):
            return node
        getter = ast.Subscript(_runtime("GETTERS"), ast.Constant(node.attr), ast.Load())
        return ast.copy_location(ast.Call(getter, [node.value], []), node)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        """Honour `__metaclass__`."""
        self._classes.append(node.name)
        self.generic_visit(node)
        self._classes.pop()
        for index, statement in enumerate(node.body):
            match statement:
                case ast.Assign(targets=[ast.Name(id="__metaclass__")]):
                    node.keywords.append(ast.keyword("metaclass", statement.value))
                    node.body[index] = ast.copy_location(ast.Pass(), statement)
        return node
