"""Finds out from source code whether a run can reach a use of a name, without importing that code.

A branch is passed over only if the run's settings decide its test, and a top-level function or class only if
no reachable code names it. So in any doubt, a use counts as reachable.
"""

import ast
import inspect
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

Known = Mapping[str, Any]
"""The objects that variables stand for, by their names without a leading underscore."""
UNKNOWN: Any = object()


class Module(NamedTuple):
    """The source of a module or of some of its statements, with what is known of its variables."""

    text: str
    known: Known
    is_own: bool = False
    """Whether it is the user's, in which every definition counts as called, and every use as a read."""


class Program:
    """The modules that a run may execute, beginning with their functions named `main`."""

    def __init__(self, modules: Sequence[Module], instances: Known) -> None:
        """`instances` gives `self` by the name of its class, or None for a class that the run lacks."""
        self._modules, self._instances = modules, instances
        self._reached = {None, "main", *(name for name, one in instances.items() if one is not None)}

    def reads(self, name: str, owners: Collection[str] = (), tried: set[str] | None = None) -> bool:
        """Whether the run can reach a use of `name`, as an attribute of one of `owners` if any are given."""
        tried = tried or {name}
        for user in self._users(name, owners):
            if user in self._reached:
                return True
            if user and user not in tried:
                tried.add(user)
                if self.reads(user, (), tried):
                    self._reached.add(user)
                    return True
        return False

    def _users(self, name: str, owners: Collection[str]) -> Iterator[str | None]:
        """Yields the name of each definition that uses `name`, or None for code that is sure to run."""
        words = [f"{owner}.{name}" for owner in (*owners, "self")] if owners else [name]
        pattern = re.compile(rf"({'|'.join(words)})\b")
        for text, known, is_own in self._modules:
            for node in _parse(text) if name in text and (is_own or pattern.search(text)) else ():
                instance = self._instances.get(getattr(node, "name", ""), UNKNOWN)
                if is_own or instance is not None:
                    uses = _uses(node, {**known, "self": instance or UNKNOWN, "is_own": is_own})
                    if any(used == name and (is_own or not owners or of in owners) for of, used in uses):
                        yield None if is_own else getattr(node, "name", None)


@cache
def _parse(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def _uses(node: object, known: Known) -> Iterator[tuple[str, str]]:
    """Yields each name that the code may use, after the name of what it is an attribute of, if anything."""
    match node:
        case ast.Attribute(owner, name):
            of = _last_name(owner)
            yield "algo" if of == "self" and known["self"] is known["algo"] else of, name
            yield from _uses(owner, known)
        case ast.Name(name, ast.Load()) | ast.alias(name, str()):
            yield "", name
        case ast.FunctionDef(name) if name.lstrip("_").startswith("check") and not known["is_own"]:
            return  # To be checked is no effect.
        case ast.If(test, yes, no) | ast.IfExp(test, yes, no) if (truth := _truth(test, known)) is not None:
            yield from _uses([test, yes if truth else no], known)
        case ast.BoolOp(operator, parts):
            for part in parts:
                yield from _uses(part, known)
                if _truth(part, known) is isinstance(operator, ast.Or):
                    return
        case list():
            for part in node:
                yield from _uses(part, known)
                if (
                    isinstance(part, ast.If)
                    and _truth(part.test, known)
                    and isinstance(part.body[-1], ast.Return)
                ):
                    return
        case ast.AST():
            for field, part in ast.iter_fields(node):
                yield from () if field in ("annotation", "returns") else _uses(part, known)


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", getattr(node, "id", ""))).lstrip("_")


def _truth(test: ast.expr, known: Known) -> bool | None:
    """Returns how a test comes out, or None if the settings do not decide that."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return None if (truth := _truth(inner, known)) is None else not truth
        case ast.BoolOp(operator, parts):
            truths, decisive = {_truth(part, known) for part in parts}, isinstance(operator, ast.Or)
            return decisive if decisive in truths else None if None in truths else not decisive
        case ast.Compare(left, [ast.Eq() | ast.Is()], [ast.Constant(other)]):
            return None if (value := _value(left, known)) is UNKNOWN else bool(value == other)
        case ast.Call(ast.Name("isinstance"), [inner, ast.Name("list")]):
            return None if (value := _value(inner, known)) is UNKNOWN else isinstance(value, list)
    return None if (value := _value(test, known)) is UNKNOWN else bool(value)


def _value(node: ast.expr, known: Known) -> Any:
    if not isinstance(node, ast.Attribute) or (known["self"] is UNKNOWN and _last_name(node.value) == "self"):
        return known.get(_last_name(node), UNKNOWN) if isinstance(node, ast.Name | ast.Attribute) else UNKNOWN
    owner = _value(node.value, known)
    # A cached property is slow, and may import torch.
    if isinstance(inspect.getattr_static(owner, node.attr, None), cached_property):
        return UNKNOWN
    try:
        return getattr(owner, node.attr)
    except Exception:  # The variable is not what its name suggests, or the property does not suit this run.
        return UNKNOWN
