"""The recurrent layer. T counts steps and B sequences, and rows [T * B] are ordered by time."""

import torch
from torch import Tensor, nn

from paceline.core.recurrence import Recurrence
from paceline.core.task import Task
from paceline.learners.common.recurrent.lstm_unrolling import UnrolledLSTM


def gru_step(cell: nn.RNNCellBase, from_input: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
    """Takes one step of a GRU (Cho et al. 2014). `from_input` is the input's part of the gates."""
    sizes = [2 * cell.hidden_size, cell.hidden_size]
    input_gates, input_new = from_input.split(sizes, 1)
    hidden_gates, hidden_new = nn.functional.linear(hidden, cell.weight_hh, cell.bias_hh).split(sizes, 1)
    reset, keep = (input_gates + hidden_gates).sigmoid_().chunk(2, 1)
    new = input_new.addcmul(reset, hidden_new).tanh_()
    return (new.addcmul(keep, hidden - new),)


def lstm_step(
    cell: nn.RNNCellBase, from_input: Tensor, hidden: Tensor, content: Tensor
) -> tuple[Tensor, ...]:
    """Takes one step of an LSTM (Gers et al. 2000). `from_input` is the input's part of the gates."""
    gates = from_input + nn.functional.linear(hidden, cell.weight_hh, cell.bias_hh)
    write, keep, new, read = gates.chunk(4, 1)
    content = (keep.sigmoid() * content).addcmul(write.sigmoid(), new.tanh())
    return read.sigmoid() * content.tanh(), content


@torch.no_grad()
def _initialise(cell: nn.RNNCellBase) -> None:
    """Spreads the units evenly from forgetting at once to keeping for long (Gu et al. 2020, "UGI").

    Units that all keep their state a while blur the last few steps, and are slow to learn their order.
    """
    for block in cell.weight_hh.split(cell.hidden_size):
        nn.init.orthogonal_(block)
    first, keep, *_ = cell.bias_hh.split(cell.hidden_size)
    keep.copy_(((torch.arange(cell.hidden_size) + 0.5) / cell.hidden_size).logit())
    # A GRU's first gate lets the state into the new value, and an LSTM's lets the new value into the state.
    first.copy_(-keep)
    if isinstance(cell, nn.LSTMCell):
        # Its extra gate halves every signal. From torch's small weights, a critic may never notice a cue.
        nn.init.orthogonal_(cell.weight_ih, 2)


class Memory(nn.Module):
    """Embeds an encoder's features, and feeds them to a GRU or an LSTM with the previous action and reward.

    Torch's own layers cannot reset the state within a sequence, so its cells only hold the weights here.
    """

    def __init__(self, recurrence: Recurrence, task: Task, features: int) -> None:
        super().__init__()
        width, is_gru = recurrence.width, recurrence.cell == "gru"
        self.embedding = nn.Linear(features, width)
        self.cell = (nn.GRUCell if is_gru else nn.LSTMCell)(width + task.actions + 1, width)
        self._step = gru_step if is_gru else lstm_step
        _initialise(self.cell)
        # The later layers also get the present step directly, except with large images, as in R2D2.
        self._skips = not task.has_screen
        self.width = width * (2 if self._skips else 1)

    def step(self, features: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the outputs [B, width] and the states after one step."""
        embedded, from_input, goes_on = self._prepare(features, previous)
        parts = self._step(self.cell, from_input, *(state * goes_on).split(self.cell.hidden_size, 1))
        return self._outputs(parts[0], embedded), torch.cat(parts, 1)

    def unroll(self, features: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the outputs and the states, both [T * B, ...], after each step from `state` [B, ...]."""
        embedded, from_inputs, goes_on = self._prepare(features, previous)
        cell, shape = self.cell, (-1, len(state))
        from_inputs, goes_on = from_inputs.unflatten(0, shape), goes_on.unflatten(0, shape)
        if isinstance(cell, nn.LSTMCell):
            parts = UnrolledLSTM.apply(
                from_inputs + cell.bias_hh, goes_on, *state.chunk(2, 1), cell.weight_hh
            )
            return self._outputs(parts[0].flatten(0, 1), embedded), torch.cat(parts, 2).flatten(0, 1)
        history = []
        for from_input, kept in zip(from_inputs, goes_on, strict=True):
            (state,) = gru_step(cell, from_input, state * kept)
            history.append(state)
        states = torch.cat(history)
        return self._outputs(states, embedded), states

    def _prepare(self, features: Tensor, previous: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last column of the `previous` step is 0 at the start of an episode, which resets the state."""
        embedded = self.embedding(features).relu_()
        seen = torch.cat([embedded, previous[:, :-1]], 1)
        return embedded, nn.functional.linear(seen, self.cell.weight_ih, self.cell.bias_ih), previous[:, -1:]

    def _outputs(self, hidden: Tensor, embedded: Tensor) -> Tensor:
        return torch.cat([hidden, embedded], 1) if self._skips else hidden
