"""Train a few small networks, and redraw the gallery from them."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.model_selection import train_test_split

import gapgraph as gg
from gapgraph.drawing.picture import Picture


def grown_on_digits() -> Iterator[tuple[str, Picture]]:
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    run = gg.train(X, y, gg.GAP(edges=200), threads=1)
    net = run.network.replace(encoding=replace(run.network.encoding, input_shape=(8, 8)))
    accuracy = np.mean(net.predict(X_test).argmax(axis=1) == y_test)
    title = f"Grown on handwritten digits: {net.n_edges} edges, {accuracy:.1%} right on held-back rows"
    yield "digits", gg.draw(net, title=title)
    yield "cone", gg.draw(net, unit="class 3")
    yield "inputs", gg.draw(net, "inputs")
    yield "fan-out", gg.draw(net, "fan-out")
    yield "curves", gg.draw(run)


def pruned_on_digits() -> Iterator[tuple[str, Picture]]:
    start = gg.Network.random([64, 200, 60, 10], output="softmax")
    X, y = load_digits(return_X_y=True)
    dense = gg.train(X / 16, y, gg.Fixed(start, epochs=30), threads=1).network
    pruned = gg.prune(dense, edges=1500)
    yield "pruned", gg.draw(pruned)
    yield "blocks", gg.draw(pruned, "blocks")


def sixteen_bits() -> Iterator[tuple[str, Picture]]:
    run = gg.train(np.eye(16), np.eye(16), gg.GAP.paper(recycle=True), threads=1)
    yield "bits", gg.draw(run.network)
    yield "growth", gg.draw(run, "growth")


def cascade_on_irises() -> Iterator[tuple[str, Picture]]:
    iris = load_iris(as_frame=True)
    net = gg.train(
        iris.data, iris.target_names[iris.target], gg.GAP(edges=16, units=3, cascade=True), threads=1
    ).network
    yield "cascade", gg.draw(net, weights=True, biases=True)
    yield "matrix", gg.draw(net, "matrix")


def reduced_on_wines() -> Iterator[tuple[str, Picture]]:
    wine = load_wine()
    X = (wine.data - wine.data.mean(axis=0)) / wine.data.std(axis=0)
    start = gg.Network.random([13, 16, 3], activation="tanh", output="softmax")
    start = start.with_names(wine.feature_names, start.inputs)
    net = gg.train(X, wine.target, gg.Fixed(start, epochs=600), threads=1).network
    yield "similarity", gg.draw(net, X=X)
    yield "compare", gg.draw(gg.reduce(net, X, keep=0.25).network, before=net)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--format", default="svg", choices=["svg", "png", "pdf"])
    arguments = parser.parse_args()
    for subject in (grown_on_digits, pruned_on_digits, sixteen_bits, cascade_on_irises, reduced_on_wines):
        for name, picture in subject():
            picture.save(arguments.folder / f"{name}.{arguments.format}")
            print(name, picture)


if __name__ == "__main__":
    main()
