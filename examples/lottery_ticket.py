"""Look for a lottery ticket (Frankle and Carbin): train, prune, rewind the weights that are left, and train again.

Each ticket is set beside the same edges with fresh weights, and as many edges chosen at random.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gapgraph as gg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="fewer rounds and epochs")
rounds, epochs = (2, 3) if parser.parse_args().small else (6, 60)

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0)


def trained(net):
    return gg.train(X, y, gg.Fixed(net, epochs=epochs, batch_size=32, optimizer=gg.Adam(0.003))).network


def accuracy(net):
    return (net.predict(X_test).argmax(axis=1) == y_test).mean()


def rewound(net, start):
    """The edges of `net`, with the weights that they have in `start`."""
    return net.with_weights(start.edges.weight[start.edges.find(net.edges.source, net.edges.target)])


start, other_start = (gg.Network.random([64, 100, 30, 10], seed=seed, output="softmax") for seed in (0, 1))
ticket, other_ticket = trained(start), trained(other_start)
chance = np.random.default_rng(0).random(start.n_edges)

print(f"Dense: {start.n_edges} edges, accuracy {accuracy(ticket):.1%}\n")
print("            accuracy                      distance from the ticket")
print("  edges     ticket  fresh weights  random  other seed's ticket  random")
for _ in range(rounds):
    edges = ticket.n_edges // 2
    ticket = trained(rewound(gg.prune(ticket, edges), start))
    other_ticket = trained(rewound(gg.prune(other_ticket, edges), other_start))
    fresh, random = trained(rewound(ticket, other_start)), trained(gg.prune(start, edges, scores=chance))
    print(
        f"{edges:7}{accuracy(ticket):11.1%}{accuracy(fresh):15.1%}{accuracy(random):8.1%}"
        f"{gg.compare(ticket, other_ticket).distance:21.3f}{gg.compare(ticket, random).distance:8.3f}"
    )
print(f"\nThe last ticket:\n{gg.analyze(ticket)}")
