"""The dense network that sparse training is measured against: one hidden layer in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch

HIDDEN = 256


def train_dense(X: Any, y: Any, epochs: int, rate: float, dropout: float, seed: int) -> tuple[Callable, int]:
    """A function that predicts, and the number of weights. Sparse rows stay sparse, which is much the quicker."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    is_sparse, is_multilabel = scipy.sparse.issparse(X), y.ndim == 2
    targets = torch.tensor(y.toarray() if is_multilabel else y)
    first = torch.nn.Parameter(torch.empty(X.shape[1], HIDDEN).uniform_(-1, 1) / X.shape[1] ** 0.5)
    biases, last = torch.nn.Parameter(torch.zeros(HIDDEN)), torch.nn.Linear(HIDDEN, y.shape[1] if is_multilabel else 10)
    if is_multilabel:
        last.bias.data = targets.mean(axis=0).logit(1e-4)
    parameters = [first, biases, *last.parameters()]
    optimizer = torch.optim.AdamW(parameters, rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    loss = torch.nn.BCEWithLogitsLoss() if is_multilabel else torch.nn.CrossEntropyLoss()

    def forward(rows: Any, dropout: float = 0) -> torch.Tensor:
        cells = torch.nn.functional.dropout(torch.from_numpy(rows.data if is_sparse else rows), dropout)
        if is_sparse:
            columns, starts = torch.from_numpy(rows.indices), torch.from_numpy(rows.indptr[:-1])
            sums = torch.nn.functional.embedding_bag(columns, first, starts, mode="sum", per_sample_weights=cells)
        else:
            sums = cells @ first
        return last(torch.relu(sums + biases))

    for _ in range(epochs):
        for batch in torch.randperm(X.shape[0]).split(128):
            optimizer.zero_grad()
            loss(forward(X[batch.numpy()], dropout), targets[batch]).backward()
            optimizer.step()
        schedule.step()
    return lambda rows: forward(rows).detach().numpy(), sum(np.prod(part.shape) for part in parameters)
