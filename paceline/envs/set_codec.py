"""Encodes a Sequence, a Graph, or a Box whose rows are picked, as tables with a row for each item or edge."""

import reprlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.core.sets import packed
from paceline.core.task import VARYING, Field, Table, edges_of
from paceline.envs.array_ops import AnyArray
from paceline.envs.columns import Columns, Leaf
from paceline.envs.masks import MASK_KEY
from paceline.envs.nested_spaces import KeyPath, leaves, pick
from paceline.envs.rounding import RoundingWatch

MOST_ITEMS, MOST_EDGES = 4096, 16384
NODES, EDGES, LINKS = spaces.GraphInstance._fields
COUNT = "count"
"""Stands for the field of a leaf that gives the number of real rows in a padded table."""
Held = list[list[np.ndarray]]
"""One observation of a set. Each table has an array [rows, ...] for each of its leaves."""


class Misfit(UsageError):
    """A value does not have the form of one observation of its set."""


class _TableCodec:
    """The columns of one table. Those of a mask or of links come last, and are no features."""

    def __init__(self, leaf: Leaf, row_space: Space | None, most: int, watch: RoundingWatch | None) -> None:
        self.leaf, self.most, self.columns = leaf, most, Columns(watch)
        self._is_tuple = isinstance(row_space, spaces.Tuple)
        self._paths: list[KeyPath] = []
        for path, space in () if row_space is None else leaves(row_space):
            self.columns.add(Leaf((*leaf.path, *path), space, leaf.field))
            self._paths.append(path)
        self.features, self.masked = self.columns.width, False

    @property
    def given(self) -> list[Leaf]:
        """The leaves that are part of the set itself, as the mask is not."""
        return self.columns.leaves[:-1] if self.masked else self.columns.leaves

    def describe(self, name: str) -> Table:
        columns = self.columns
        return Table(
            name, self.features, columns.width, columns.dtype, tuple(columns.codes), self.masked, self.most
        )

    def read(self, value: Any, stacked: bool) -> list[np.ndarray]:
        """Takes the rows as a list of items, or `stacked` into one array for each part of an item."""
        stacked = isinstance(value, Mapping) or (stacked and self._is_tuple and isinstance(value, tuple))
        arrays = []
        for path, leaf in zip(self._paths, self.columns.leaves, strict=False):
            try:
                if value is None or not len(value):
                    rows: Any = ()
                else:
                    rows = pick(value, path) if stacked or not path else [pick(item, path) for item in value]
            except (KeyError, IndexError, TypeError):
                raise _misfit(leaf, value) from None
            arrays.append(_rows_of(leaf, rows))
        return arrays


def _rows_of(leaf: Leaf, rows: Any) -> np.ndarray:
    try:
        array = np.array(rows)
        if not len(array):
            return np.zeros((0, *leaf.shape), leaf.space.dtype)
        if array.shape[1:] == leaf.shape and array.dtype.kind in "biufO":
            return array.astype(float) if array.dtype == object else array  # None becomes NaN.
    except (TypeError, ValueError):
        pass
    raise _misfit(leaf, rows)


def _misfit(leaf: Leaf, value: Any) -> Misfit:
    shown = f"has the shape {value.shape}" if isinstance(value, np.ndarray) else f"is {reprlib.repr(value)}"
    return Misfit(
        f"The observation's '{leaf.name}' {shown}. Give it any number of items, each of numbers with the "
        f"shape {leaf.shape}."
    )


class SetCodec:
    """Encodes one Sequence or Graph, without padding. `paceline.core.sets` describes the result."""

    def __init__(
        self, leaf: Leaf, choices: int | None, saturating: bool, watch: RoundingWatch | None
    ) -> None:
        """`choices` is the number of actions, if they pick from this set.

        With `saturating`, an infinity is usable where the space allows one.
        """
        self.leaf, self._saturating = leaf, saturating
        self._is_limited_by_actions = choices is not None and choices < MOST_ITEMS
        (path, space, field), most = leaf, min(choices or MOST_ITEMS, MOST_ITEMS)
        if isinstance(space, spaces.Graph):
            edge_field = edges_of(field)
            nodes = _TableCodec(Leaf((*path, NODES), space, field), space.node_space, most, watch)
            edges = _TableCodec(Leaf((*path, EDGES), space, edge_field), space.edge_space, MOST_EDGES, watch)
            edges.columns.add(Leaf((*path, LINKS), spaces.Box(0, MOST_ITEMS, (2,), np.int64), edge_field))
            self._tables = [nodes, edges]
        else:
            self._tables = [_TableCodec(leaf, self._item_space(), most, watch)]

    def _item_space(self) -> Space:
        assert isinstance(self.leaf.space, spaces.Sequence)
        return self.leaf.space.feature_space

    def add_mask(self) -> None:
        """Gives each item a last column, which says whether the action mask allows it."""
        self._tables[0].columns.add(Leaf((MASK_KEY,), spaces.Box(0, 1, (), np.uint8), self.leaf.field))
        self._tables[0].masked = True

    def tables(self) -> dict[str, Table]:
        return {table.leaf.field: table.describe(self.leaf.name) for table in self._tables}

    def fields(self) -> dict[str, Field]:
        return {table.leaf.field: VARYING for table in self._tables}

    def padded_leaves(self) -> Iterator[tuple[Leaf, str | None]]:
        """Yields the arrays of a padded batch, each with a name for its axis of rows. A count has none."""
        for table in self._tables:
            yield from ((leaf, table.leaf.name) for leaf in table.given)
            yield Leaf(table.leaf.path, spaces.Box(0, table.most, (), np.int64), COUNT), None

    def hold(self, value: Any) -> np.ndarray:
        """Checks and copies one observation of the set, and returns it as the one object of an array."""
        space, held = self.leaf.space, np.empty(1, object)
        if isinstance(space, spaces.Sequence):
            tables = [self._tables[0].read(value, space.stack)]
        else:
            tables = self._read_graph(value)
        for table, arrays in zip(self._tables, tables, strict=True):
            if any(len(array) != len(arrays[0]) for array in arrays):
                sizes = zip(table.given, arrays, strict=True)
                listed = ", ".join(f"{len(array)} in '{leaf.name}'" for leaf, array in sizes)
                raise Misfit(f"The observation's parts differ in length: {listed}. Give them equally many.")
            if len(arrays[0]) > table.most:
                raise self._too_many(table, len(arrays[0]))
        held[0] = tables
        return held

    def hold_any(self, value: Any) -> np.ndarray:
        """Returns [1] for one observation of the set, or [N, 1] for a list or a tuple of them."""
        try:
            return self.hold(value)
        except Misfit as error:
            if not isinstance(value, list | tuple) or isinstance(value, spaces.GraphInstance) or not value:
                raise
            try:
                return np.array([self.hold(one) for one in value])
            except Misfit:
                raise error from None

    def arrays_in(self, held: np.ndarray) -> Iterator[tuple[Leaf, np.ndarray]]:
        for tables in held.ravel():
            for table, arrays in zip(self._tables, tables, strict=True):
                yield from zip(table.given, arrays, strict=True)

    def encode(self, held: AnyArray, mask: AnyArray, xp: ModuleType) -> Observations:
        """Encodes the sets [N, 1] that `hold` gave, of which one with an unusable number becomes None.

        For ONNX, it takes a list of the `padded_leaves`, and gives what `core.sets.padded` would.
        """
        if xp is not np:
            return self._encode_padded(held, mask, xp)
        sets: list[Held] = held.ravel().tolist()
        encoded, unusable = {}, list[int]()
        for index, table in enumerate(self._tables):
            counts = [len(one[index][0]) for one in sets]
            arrays = [np.concatenate(parts) for parts in zip(*(one[index] for one in sets), strict=True)]
            if table.masked:
                arrays.append(mask[np.arange(mask.shape[1]) < np.array(counts)[:, None]])
            rows = table.columns.encode(arrays)
            encoded[table.leaf.field] = packed(rows, counts)
            if not (usable := np.isfinite(rows)).all():
                if self._saturating:
                    usable |= (rows == table.columns.declared_range()[:, None]).any(0)
                unusable += np.arange(len(sets)).repeat(counts)[~usable.all(1)].tolist()
        for blocks in encoded.values() if unusable else ():
            blocks[unusable] = None
        return encoded

    def _encode_padded(self, arrays: list[AnyArray], mask: AnyArray, xp: ModuleType) -> Observations:
        """An ONNX file cannot raise an error, so an ill-formed table gets NaNs in its last row."""
        given, encoded, items = iter(arrays), {}, None
        for table in self._tables:
            own = [next(given) for _ in table.given]
            count, first = next(given)[:, None], own[0]
            # One more row of padding lets the arrays have none.
            own = [xp.concatenate([a, a.new_zeros((a.shape[0], 1, *a.shape[2:]))], axis=1) for a in own]
            place = xp.arange(first.shape[1] + 1)
            present = (place < count) & (place < first.shape[1]) & (place < table.most)
            sound = present.sum(1, keepdim=True) == count
            if items is None:
                items = present.sum(1)[:, None, None]
            else:
                stray = present & (((own[-1] < 0) | (own[-1] >= items)).sum(2) > 0)
                sound, present = sound & (stray.sum(1, keepdim=True) == 0), present & ~stray
            if table.masked:
                own.append(mask[:, place.clip(max=mask.shape[1] - 1)])
                sound = sound & (((present * own[-1].float()).sum(1, keepdim=True) > 0) | (count == 0))
            rows = _with_presence(table.columns.encode(own, xp, axes=2), present, xp)
            encoded[table.leaf.field] = xp.where((sound | (place < first.shape[1]))[..., None], rows, np.nan)
        return encoded

    def allows_nothing(self, blocks: np.ndarray) -> bool:
        """Returns whether any of the encoded sets has items, and a mask that forbids them all."""
        table = self._tables[0]
        dtype, width = table.columns.dtype, table.columns.width
        return table.masked and not all(
            np.frombuffer(block, dtype)[width - 1 :: width].any() for block in blocks.ravel() if block
        )

    def _read_graph(self, value: Any) -> Held:
        node_table, edge_table = self._tables
        try:
            is_named = isinstance(value, Mapping)
            nodes, edges, links = (value[NODES], value.get(EDGES), value.get(LINKS)) if is_named else value
        except (KeyError, TypeError, ValueError):
            raise Misfit(
                f"The observation's '{self.leaf.name}' is {reprlib.repr(value)}. "
                f"Give it a GraphInstance, or a dict of {NODES}, {EDGES} and {LINKS}."
            ) from None
        nodes, link_leaf = node_table.read(nodes, stacked=True), edge_table.columns.leaves[-1]
        links = _rows_of(link_leaf, () if links is None else links)
        if len(links) and not (links.dtype.kind in "iu" and 0 <= links.min() <= links.max() < len(nodes[0])):
            raise UsageError(
                f"The observation's '{link_leaf.name}' are {links.dtype}, from {links.min()} to "
                f"{links.max()}, and there are {len(nodes[0])} nodes. Give each edge two nodes' indices."
            )
        return [nodes, [*edge_table.read(edges, stacked=True), links.astype(np.int64)]]

    def _too_many(self, table: _TableCodec, count: int) -> UsageError:
        found = f"The observation's '{table.leaf.name}' has a length of {count:,}"
        if table is self._tables[0] and self._is_limited_by_actions:
            return UsageError(
                f"{found}, and algo.picks can choose among only the {table.most:,} of the action space. "
                "Train with a larger Discrete, which costs nothing while the sets are small."
            )
        return UsageError(f"{found}, and the limit is {table.most:,}. Observe only those that matter most.")


class BoxSetCodec(SetCodec):
    """Encodes a Box [items, ...] as a table of a fixed size. A forbidden row of zeros counts as padding."""

    def _item_space(self) -> Space:
        box = self.leaf.space
        assert isinstance(box, spaces.Box)
        return spaces.Box(
            np.asarray(box.low.min(0)), np.asarray(box.high.max(0)), box.shape[1:], box.dtype.type
        )

    def fields(self) -> dict[str, Field]:
        columns = self._tables[0].columns
        return {self.leaf.field: Field((self.leaf.shape[0], 1 + columns.width), columns.dtype)}

    def declared_range(self) -> np.ndarray:
        """Returns the lowest and the highest values [2, items, columns], widened to the zeros of padding."""
        both = np.hstack([[[0], [1]], self._tables[0].columns.declared_range()])
        if self._tables[0].masked:
            both = np.array([both[0].clip(max=0), both[1].clip(min=0)])
        return both[:, None].repeat(self.leaf.shape[0], 1)

    def hold(self, value: Any) -> np.ndarray:
        return np.array(value)

    def encode(self, held: AnyArray, mask: AnyArray, xp: ModuleType) -> Observations:
        table = self._tables[0]
        rows = table.columns.encode([held, mask] if table.masked else [held], xp, axes=2)
        present = (rows != 0).sum(2) > 0 if table.masked else xp.ones_like(rows[..., 0]) > 0
        return {self.leaf.field: _with_presence(rows, present, xp)}


def _with_presence(rows: AnyArray, present: AnyArray, xp: ModuleType) -> AnyArray:
    """Puts a column of ones before the rows [N, rows, columns], and zeroes those that are not `present`."""
    return xp.where(present[..., None], xp.concatenate([xp.ones_like(rows[..., :1]), rows], axis=2), 0)
