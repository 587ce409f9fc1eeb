"""How much grow-and-prune depends on k, the constant that keeps weights small (Briedis and Gedeon).

Stop it at any time: it goes on from the trials in the folder k-sweep.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import gapgraph as gg


def trial(limit, k, seed):
    patterns = np.eye(16)
    net = gg.train(patterns, patterns, gg.GAP.paper(limit=limit, k=k), seed=seed).network
    audit = gg.analyze(net).to_dict()
    return {"connections": audit["matched_connections"], "imbalance": audit["imbalance"]}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="two values of k, two seeds and one process")
small = parser.parse_args().small

best = {"abbreviated": 0.0125, "decay": 0.017, "exponential": 11}  # in the paper
factors = np.array([0.5, 1]) if small else np.geomspace(1 / 4, 4, 9)
grid = [{"limit": [limit], "k": k * factors} for limit, k in best.items()]
table = gg.sweep(trial, grid, store="k-sweep", seeds=2 if small else 30, n_jobs=1 if small else None)
if table["error"].notna().any():
    raise SystemExit(table["error"].dropna().iloc[0])
print(table.groupby(["limit", "k"])[["connections", "imbalance"]].mean().round(2))

figure, axes = plt.subplots(2, len(best), sharex="col", sharey="row", figsize=(10, 5), layout="constrained")
for column, (limit, trials) in zip(axes.T, table.groupby("limit"), strict=True):
    for plot, measure in zip(column, ("connections", "imbalance"), strict=True):
        by_k = trials.groupby("k")[measure].agg(["mean", "sem"])
        plot.errorbar(by_k.index, by_k["mean"], by_k["sem"], marker="o", capsize=3)
        plot.axvline(best[limit], color="grey", linestyle=":")
        plot.set(xscale="log", ylabel=measure, xlabel="k (dotted: the paper's)")
        plot.set_xticks(by_k.index[::2], [f"{k:.3g}" for k in by_k.index[::2]])
        plot.minorticks_off()
        plot.label_outer()
    column[0].set_title(limit)
figure.savefig("sensitivity_to_k.png")
print("Plotted the means and their standard errors in sensitivity_to_k.png")
