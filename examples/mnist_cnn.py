"""Repeat Zuo's MNIST study: train its CNN, then remove the flattened features that its head can do without.

The folder given as --data holds mnist/, with the four idx files of LeCun, Cortes and Burges (torchvision's
MNIST data set downloads them). Writes mnist_cnn.png, the paper's Figure 4.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

import gapgraph as gg
from gapgraph.reduction.similarity import similarity

FEATURES, REMOVED = 32 * 7 * 7, 1100


def read(path, rows):
    data = gg.read_data(path)
    return torch.tensor(data.X[:rows]).reshape(-1, 1, 28, 28), torch.tensor(data.y[:rows])


def trained(images, labels, seed):
    """One epoch in batches of 50, as in the paper."""
    torch.manual_seed(seed)
    body = nn.Sequential(
        *(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Flatten(),
    )
    model = nn.Sequential(body, nn.Linear(FEATURES, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for rows in torch.randperm(len(images)).split(50):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def run(model, images):
    return torch.cat([model(batch) for batch in images.split(250)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--small", action="store_true", help="one seed and few images")
    options = parser.parse_args()
    images, labels = read(options.data / "mnist/train-images-idx3-ubyte.gz", 1200 if options.small else None)
    test_images, test_labels = read(options.data / "mnist/t10k-images-idx3-ubyte.gz", 250 if options.small else None)
    sample, sample_labels = images[:20_000], labels[:20_000]

    figure = Figure(figsize=(10, 4), layout="constrained")
    by_rule, by_default = figure.subplots(1, 2, sharey=True)
    losses = []
    for seed in range(1 if options.small else 3):
        model = trained(images, labels, seed)
        test_features = run(model[0], test_images)

        def accuracy(reduced, features=test_features):  # only the head differs between these models
            return 100 * (run(reduced[1], features).argmax(1) == test_labels).float().mean().item()

        head = gg.Network.from_layers([model[1].weight.detach()])
        pairs = similarity(head, run(model[0], sample), head.inputs)
        shared = {"only": "*.features", "details": True, "seed": seed}
        rule = gg.reduce_torch(model, sample, method="distinctiveness", delete=True, **shared)
        default = gg.reduce_torch(model, sample, sample_labels, keep=[FEATURES - REMOVED], **shared)
        print(
            f"seed {seed}: {accuracy(model):.2f}%; {len(pairs.similar)} similar pairs, "
            f"{len(pairs.complementary)} complementary, {len(pairs.constant)} constant features\n"
            f"  the paper's rule removes {len(rule.removals)}: {accuracy(rule.network):.2f}%\n"
            f"  the default removes {len(default.removals)}: {accuracy(default.network):.2f}%"
        )
        losses.append(accuracy(model) - accuracy(default.network))
        for axes, result, points in ((by_rule, rule, 12), (by_default, default, 5)):
            counts = np.unique(np.linspace(0, len(result.removals), 2 if options.small else points, dtype=int))
            axes.plot(counts, [accuracy(result.at(count)) for count in counts], ".-", label=f"seed {seed}")

    print(f"the default loses {np.mean(losses):.2f} points on average; the paper's rule lost 0.23, from 98.25%")
    by_rule.set(title="The paper's rule", xlabel=f"features removed, of {FEATURES:,}", ylabel="test accuracy (%)")
    by_default.set(title="Least squares, the default", xlabel=f"features removed, of {FEATURES:,}")
    by_rule.legend()
    figure.savefig("mnist_cnn.png", dpi=120)


if __name__ == "__main__":
    main()
