"""An LSTM's steps through whole sequences, in far fewer kernels than autograd would run.

T counts steps, B sequences and H units. With small layers, the number of kernels decides the time.
"""

from typing import Any

import torch
from torch import Tensor


class UnrolledLSTM(torch.autograd.Function):
    """Equals `memory.lstm_step` in a loop. Its gradient does all that it can for every step at once."""

    @staticmethod
    def forward(
        ctx: Any, from_inputs: Tensor, goes_on: Tensor, hidden: Tensor, content: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the hidden states and the contents [T, B, H]. `from_inputs` [T, B, 4H] has both biases."""
        steps = []
        for from_input, kept in zip(from_inputs, goes_on, strict=True):
            old_hidden, old_content = hidden * kept, content * kept
            gates = from_input.addmm(old_hidden, weight.T)
            opened, new = gates.sigmoid(), gates.chunk(4, 1)[2].tanh()
            write, keep, _, read = opened.chunk(4, 1)
            content = (keep * old_content).addcmul_(write, new)
            squashed = content.tanh()
            hidden = read * squashed
            steps.append((hidden, content, old_hidden, old_content, opened, new, squashed))
        hiddens, contents, *others = zip(*steps, strict=True)
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(goes_on, weight, *map(torch.stack, others))
        return torch.stack(hiddens), torch.stack(contents)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        goes_on, weight, old_hidden, old_content, opened, new, squashed = ctx.saved_tensors
        write, keep, _, read = opened.chunk(4, 2)
        write_slope, keep_slope, _, read_slope = opened.addcmul(opened, opened, value=-1).chunk(4, 2)
        # These are a step's derivatives: of its content by three gates, and of its hidden state by the last.
        slopes = new * write_slope, old_content * keep_slope, write * (1 - new * new), squashed * read_slope
        by_gates, by_content, carried = torch.cat(slopes, 2), read * (1 - squashed * squashed), keep * goes_on

        hidden = content = torch.zeros_like(new[0])  # These become the gradients of the state before step t.
        gates = []
        for t in reversed(range(len(new))):
            hidden = hidden + gradients[0][t]
            content = (content + gradients[1][t]).addcmul_(hidden, by_content[t])
            gates.append(torch.cat([content, content, content, hidden], 1).mul_(by_gates[t]))
            hidden, content = (gates[-1] @ weight).mul_(goes_on[t]), content * carried[t]
        all_gates = torch.stack(gates[::-1])
        return all_gates, None, hidden, content, all_gates.flatten(0, 1).T @ old_hidden.flatten(0, 1)
