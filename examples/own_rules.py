"""Your own edge score and growth rule are plain functions."""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gapgraph as gg


def signal(trainer):
    """An edge is worth its weight times the usual size of its source (the score of Wanda, Sun et al. 2024)."""
    net = trainer.network
    sizes = np.sqrt(np.mean(trainer.sample().values(net.units.id) ** 2, axis=1))
    return np.abs(net.edges.weight) * sizes[net.source_index]


def hebbian(trainer, sources, targets, count):
    """Join the units that fire together. Give pairs best first; those that exist already are skipped."""
    sample = trainer.sample()
    together = np.abs(sample.values(sources) @ sample.values(targets).T)
    source, target = np.unravel_index(np.argsort(-together, axis=None), together.shape)
    return sources[source], targets[target]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="few epochs")
epochs = 10 if parser.parse_args().small else None
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
for name, method in {
    "GAP": gg.GAP(edges=400, epochs=epochs),
    "GAP with our score": gg.GAP(edges=400, epochs=epochs, score=signal),
    "SET": gg.SET(edges=400, epochs=epochs, hidden=[40]),
    "SET with our growth": gg.SET(edges=400, epochs=epochs, hidden=[40], growth=hebbian),
}.items():
    net = gg.train(X, y, method).network
    print(f"{name:20} {np.mean(net.predict(X_test).argmax(axis=1) == y_test):.1%}")
