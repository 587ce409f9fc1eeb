"""Prune a PyTorch model, drop what the pruning left dead, and write an ONNX file whose size follows the live edges."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils import prune

import gapgraph as gg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="a smaller model")
width = 60 if parser.parse_args().small else 600

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 10)).eval()
for layer in (model[0], model[3]):
    prune.l1_unstructured(layer, "weight", amount=0.9)
torch.save(model.state_dict(), "pruned.pt")

net = gg.compact(gg.from_torch(model))
gg.save(net, "pruned.onnx")

X = torch.randn(100, 64)
difference = abs(gg.load("pruned.onnx").predict(X.numpy()) - model(X).detach().numpy()).max()
print(f"{len(net.hidden)} of {width} hidden units are live; the outputs differ by at most {difference:.1e}")
for path in map(Path, ("pruned.pt", "pruned.onnx")):
    print(f"{path}: {path.stat().st_size:,} bytes")
