"""Prune a digit classifier harder and harder, and see what its sparsity figure hides."""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import gapgraph as gg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="a narrower network")
widths = (40, 20) if parser.parse_args().small else (300, 100)

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0)
model = MLPClassifier(widths, learning_rate_init=0.01, early_stopping=True, random_state=0).fit(X, y)
dense = gg.from_sklearn(model)

print("  edges  nominal  effective  cut off  distance  compacted  accuracy")
for share in (0.5, 0.2, 0.1, 0.05, 0.02, 0.01):
    net = gg.prune(dense, edges=round(share * dense.n_edges))
    audit, small = gg.analyze(net), gg.compact(net)
    accuracy = (small.predict(X_test).argmax(axis=1) == y_test).mean()
    print(
        f"{net.n_edges:7} {audit.nominal_sparsity:8.1%} {audit.effective_sparsity:10.1%} {audit.cut_off_outputs:8}"
        f" {gg.compare(dense, net).distance:9.3f} {small.n_edges:10} {accuracy:9.1%}"
    )
print(f"\n{audit}")
