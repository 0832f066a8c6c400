"""Heads that map an encoder's hidden states to token logits. Inputs are padded on the right."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

HeadName = Literal["linear", "lstm", "bilstm", "crf"]
_LSTM_WIDTH = 256


class TaggingHead(nn.Module):
    """A linear layer after an optional LSTM, always in fp32. The tagger applies `crf` to its outputs."""

    def __init__(self, name: HeadName, width: int, output_count: int = 1) -> None:
        super().__init__()
        self.lstm: nn.LSTM | None = None
        if name in ("lstm", "bilstm"):
            self.lstm = nn.LSTM(width, _LSTM_WIDTH, batch_first=True, bidirectional=name == "bilstm")
            width = _LSTM_WIDTH * (1 + self.lstm.bidirectional)
        self.linear = nn.Linear(width, output_count)
        self.crf = Crf() if name == "crf" else None

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):
            states = states.float()
            if self.lstm:
                packed = pack_padded_sequence(states, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
                packed_states, _ = self.lstm(packed)
                states, _ = pad_packed_sequence(packed_states, batch_first=True, total_length=mask.shape[1])
            logits: Tensor = self.linear(states)
            return logits


class Crf(nn.Module):
    """A linear-chain conditional random field over the tags human and machine."""

    def __init__(self) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(2, 2))

    def compute_loss(self, logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Return each text's negative log-likelihood, divided by its token count."""
        tags = targets.long()
        transition_scores = self.transitions[tags[:, :-1], tags[:, 1:]]
        path_score = (logits * targets * mask).sum(1) + (transition_scores * mask[:, 1:]).sum(1)
        log_partition = _run_forward_algorithm(logits, mask, self.transitions)[:, -1].logsumexp(1)
        return (log_partition - path_score) / mask.sum(1)

    def compute_marginal_logits(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Return each token's marginal log odds, which unlike a Viterbi path can be averaged across windows."""
        forward_scores = _run_forward_algorithm(logits, mask, self.transitions)
        backward_scores = _run_forward_algorithm(logits.flip(1), mask.flip(1), self.transitions.T).flip(1)
        total_scores = forward_scores + backward_scores
        return total_scores[..., 1] - total_scores[..., 0] - logits  # Both directions include the emission.


def _run_forward_algorithm(logits: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """Return the log-sum of the scores of all paths that end at each position and tag, skipping padding."""
    emissions = torch.stack([torch.zeros_like(logits), logits], dim=2)
    weights = [emissions[:, 0]]
    for position in range(1, logits.shape[1]):
        previous_scores = (weights[-1][:, :, None] + transitions).logsumexp(1) * mask[:, position - 1, None]
        weights.append(torch.where(mask[:, position, None], previous_scores + emissions[:, position], weights[-1]))
    return torch.stack(weights, dim=1)
