"""The encoder of a set or a graph, whose results do not depend on the order of its items or on padding.

Shapes use B for the batch, N for rows of items, M for rows of edges and W for the width. An item's features
are at least 0, and those of padding are 0, so a sum or a maximum over the rows needs no mask.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.core.algorithm import Algorithm
from paceline.core.task import Task, edges_of
from paceline.learners.common.inputs import FORBIDDEN
from paceline.learners.common.tensors import Tensors

SET_LAYERS, GRAPH_LAYERS = 1, 3


class _Edges(NamedTuple):
    """The edges of a whole batch. Each node has two slots, for the edges that leave it and that reach it."""

    features: Tensor
    """What is known of each edge, as [B * M, ...]. The first column is 0 for padding."""
    slots: Tensor
    """The slots [B * M * 2, 1] of each edge's two ends, among the B * N * 2 of the batch."""
    degrees: Tensor
    """The number of edges [B * N * 2, 1] in each slot."""

    @classmethod
    def of(cls, edges: Tensor, items: Tensor) -> "_Edges":
        batch, rows = items.shape[:2]
        nodes = edges[..., -2:].long() + rows * torch.arange(batch, device=edges.device)[:, None, None]
        slots = (2 * nodes + torch.arange(2, device=edges.device)).reshape(-1, 1)
        present = edges[..., :1].expand(-1, -1, 2).reshape(-1, 1)
        degrees = edges.new_zeros(batch * rows * 2, 1).scatter_add(0, slots, present)
        return cls(edges[..., :-2].flatten(0, 1), slots, degrees)


class _Neighbours(nn.Module):
    """Passes a message along each edge in both directions. A node takes their mean and their maximum."""

    def __init__(self, width: int, edge_columns: int) -> None:
        super().__init__()
        self._half = -(-width // 2)
        self.ends = nn.Linear(width, 4 * self._half, bias=False)
        self.edge = nn.Linear(edge_columns, 2 * self._half, bias=False)
        self.output = nn.Linear(4 * self._half, width, bias=False)

    def forward(self, items: Tensor, edges: _Edges) -> Tensor:
        half, ends = self._half, self.ends(items).reshape(-1, 2 * self._half)
        source, target = ends.index_select(0, edges.slots[:, 0]).view(-1, 2, 2 * half).unbind(1)
        # Half of a message goes to each end.
        messages = ((self.edge(edges.features) + source + target).relu_() * edges.features[:, :1]).view(
            -1, half
        )
        blank, slots = ends.new_zeros(ends.shape[0], half), edges.slots.expand(-1, half)
        messages = messages.to(blank.dtype)  # With `learner.bf16`, they would differ.
        mean = blank.scatter_add(0, slots, messages) / edges.degrees.clamp(min=1)
        most = blank.scatter_reduce(0, slots, messages, "amax")
        return self.output(torch.cat([mean, most], 1).view(items.shape[0], -1, 4 * half))


class _Attention(nn.Module):
    """Attention of every item to every other, with no positions (Vaswani et al. 2017)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads, inner = heads, heads * -(-width // heads)
        self.project, self.output = nn.Linear(width, 3 * inner), nn.Linear(inner, width, bias=False)

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        query, key, value = (
            self.project(items).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        )
        hidden = (FORBIDDEN * (1 - present)).mT[:, None].expand(-1, -1, items.shape[1], -1)
        attended = functional.scaled_dot_product_attention(query, key, value, hidden)
        return self.output(attended.transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    """Adds to each item's features what follows from them, the whole set's, and its neighbours'."""

    def __init__(self, width: int, heads: int, edge_columns: int) -> None:
        super().__init__()
        self.own, self.whole = nn.Linear(width, width, bias=False), nn.Linear(2 * width, width)
        self.attention = _Attention(width, heads) if heads else None
        self.neighbours = _Neighbours(width, edge_columns) if edge_columns else None

    def forward(self, items: Tensor, present: Tensor, count: Tensor, edges: _Edges | None) -> Tensor:
        change = self.own(items) + self.whole(_pooled(items, count))[:, None]
        if self.attention:
            change = change + self.attention(items, present)
        if self.neighbours:
            change = change + self.neighbours(items, edges)
        return items.addcmul(change.relu_(), present)


def _pooled(items: Tensor, count: Tensor) -> Tensor:
    return torch.cat([items.sum(1) / count.clamp(min=1), items.amax(1)], 1)


class SetEncoder(nn.Module):
    """Gives features for each item, and for the set as a whole (Zaheer et al. 2017; Gilmer et al. 2017)."""

    def __init__(self, config: Algorithm, task: Task, field: str, context: int) -> None:
        """Every item also sees a `context` of this width, which describes the rest of the observation."""
        super().__init__()
        self._field, width = field, config.item_width
        edges = task.tables.get(edges_of(field))
        self._edge_field = edges_of(field) if edges else None
        self.embedding = nn.Linear(1 + task.tables[field].columns + 2 * bool(edges), width, bias=False)
        self.context = nn.Linear(context + 1, width)
        depth = config.item_layers or (GRAPH_LAYERS if edges else SET_LAYERS)
        edge_columns = 1 + edges.features if edges else 0
        self.layers = nn.ModuleList(_Layer(width, config.item_heads, edge_columns) for _ in range(depth))
        self.width = 2 * width + 1

    def forward(self, inputs: Tensors, context: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the set's features [B, width], and each item's [B, N, W]."""
        rows, edges = inputs[self._field], None
        present = rows[..., :1]
        count = present.sum(1)
        size = (1 + count).log()  # Neither a mean nor a maximum tells it.
        if self._edge_field:
            edges = _Edges.of(inputs[self._edge_field], rows)
            rows = torch.cat([rows, (1 + edges.degrees).log().view(rows.shape[0], -1, 2)], 2)
        # The context is bounded, so that with more items than training had it cannot drown their differences.
        shared = self.context(torch.cat([*context, size], 1)).tanh()
        items = (self.embedding(rows) + shared[:, None]).relu_() * present
        for layer in self.layers:
            items = layer(items, present, count, edges)
        return torch.cat([_pooled(items, count), size], 1), items
