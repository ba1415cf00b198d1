"""Reads each setting's description from the docstring under its field, for `--help` and docs/settings.md."""

import ast
import inspect
import textwrap
from dataclasses import is_dataclass
from itertools import pairwise


def describe_fields(schema: type) -> dict[str, str]:
    """Returns the description of each field that has one, also of those that `schema` inherits."""
    found: dict[str, str] = {}
    for base in filter(is_dataclass, reversed(schema.__mro__)):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found
