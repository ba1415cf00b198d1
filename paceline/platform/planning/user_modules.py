"""Describes the user's own modules by their source, without importing any."""

import ast
import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from weakref import WeakKeyDictionary

LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")
_FIRST_SEEN = WeakKeyDictionary[object, tuple[ModuleSpec | None, str]]()
"""The digest that each loaded module had when it was first read, and the spec of that import."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def is_library(module: str | None) -> bool:
    """Whether a module is Python's, Paceline's or an installed package's. One without a file is not."""
    package = (module or "builtins").partition(".")[0]
    if package == "paceline" or (spec := _find(package)) is None:
        return package == "paceline"
    if spec.origin in ("built-in", "frozen"):
        return True
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or [])
    return all(map(_is_installed, places))


def source_of(module: str) -> Path | None:
    """Returns the file of one of the user's importable modules. The running script is not among them."""
    spec = None if is_library(module) else _find(module)
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


def describe_modules(names: Iterable[str]) -> list[str]:
    """Returns the digests of the user's modules among these, and of all of the user's that they import."""
    found = [(name, content) for name, content in _with_imports(names).items() if content]
    return sorted({one for name, content in found for one in (content, _as_first_seen(name, content))})


def imported_from(names: Iterable[str]) -> tuple[list[Path], set[str]]:
    """Returns the files of the user's modules among these and their imports, and the other packages."""
    files = {name: source_of(name) for name in _with_imports(names)}
    packages = {name.partition(".")[0] for name in files}
    own = {name.partition(".")[0] for name, file in files.items() if file}
    return [file for file in files.values() if file], packages - own


def _with_imports(names: Iterable[str]) -> dict[str, str | None]:
    """Follows the imports of the user's modules. It returns their digests, and None for any other module."""
    found: dict[str, str | None] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], imported = _read(path, name) if (path := source_of(name)) else (None, [])
            waiting += imported
    return found


def _is_installed(place: str) -> bool:
    path = Path(place)
    return not LIBRARY_FOLDERS.isdisjoint(path.parts) or path.resolve().is_relative_to(STANDARD_LIBRARY)


def _find(module: str) -> ModuleSpec | None:
    package, *parts = module.split(".")
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None
    for part in parts:  # `find_spec` would import the packages on the way.
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return spec


def _as_first_seen(name: str, content: str) -> str:
    """After an edit, this process runs what it loaded and new workers run the file, so both count."""
    if (module := sys.modules.get(name)) is None:
        return content
    spec, first = _FIRST_SEEN.get(module, (None, content))
    first = first if spec is module.__spec__ else content  # Reloading a module gives it a new spec.
    _FIRST_SEEN[module] = module.__spec__, first
    return first


def _read(path: Path, name: str) -> tuple[str, list[str]]:
    """Returns a module's digest, and the names of the modules that it may import."""
    data = path.read_bytes()
    try:
        tree = ast.parse(data)
    except (SyntaxError, ValueError):  # It is a compiled extension, or an edit is under way.
        return hashlib.sha256(data).hexdigest(), []
    tree = _WithoutIdleCode().visit(tree)
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return digest(_outline(tree)), list(_imports(tree, package))


class _WithoutIdleCode(ast.NodeTransformer):
    """Drops docstrings, and what runs only when the module is started as a script."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) == "__name__ == '__main__'" else node


def _outline(node: object) -> object:
    """Unlike `ast.dump`, this leaves out the empty fields that each version of Python adds."""
    if isinstance(node, list):
        return [_outline(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return type(node).__name__, fields


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                parents = package.rsplit(".", level - 1)[:1] if level else []
                origin = ".".join(filter(None, [*parents, module]))
                yield from (origin, *(f"{origin}.{alias.name}" for alias in names))
            case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [first, *_]):
                yield from [str(first.value)] if isinstance(first, ast.Constant) else []
            case ast.Constant(str(text)) if entry_point := ENTRY_POINT.fullmatch(text):
                yield entry_point[1]
