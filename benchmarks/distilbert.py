"""Halve the feed-forward width of DistilBERT, and compare it with the original on text that the fit never saw.

Needs the `benchmarks` extra, and downloads the model. TEXTS is a UTF-8 file with one text on each line.
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import torch
import torch_pruning
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gapgraph as gg
from benchmarks.harness import best_times

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def by_magnitude(model):
    """The usual way: the half with the smaller weights goes, and nothing is refitted."""
    model = copy.deepcopy(model)
    for block in (layer.ffn for layer in model.distilbert.transformer.layer):
        sizes = block.lin1.weight.square().sum(1) + block.lin2.weight.square().sum(0)
        weakest = sizes.argsort()[: len(sizes) // 2].tolist()
        torch_pruning.prune_linear_out_channels(block.lin1, weakest)
        torch_pruning.prune_linear_in_channels(block.lin2, weakest)
    return model


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distilbert", description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--fit", type=int, default=1500, help="texts to reduce with")
    parser.add_argument("--test", type=int, default=1000, help="other texts, to compare on")
    options = parser.parse_args()
    torch.set_num_threads(1)
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForSequenceClassification.from_pretrained(NAME)
    lines = list(dict.fromkeys(filter(None, options.texts.read_text("utf-8").splitlines())))
    np.random.default_rng(0).shuffle(lines)

    def batches(texts):
        texts = sorted(texts, key=len)  # so that there is little padding
        settings = {"padding": True, "truncation": True, "max_length": 64, "return_tensors": "pt"}
        return [tokenizer(texts[first : first + 32], **settings) for first in range(0, len(texts), 32)]

    fit, test = batches(lines[: options.fit]), batches(lines[options.fit :][: options.test])
    start = time.process_time()
    small = gg.reduce_torch(model, fit, keep=0.5, only="*.ffn.lin1")
    print(f"reduced in {time.process_time() - start:.0f} s of processor time")
    models, usual = {"original": model, "gapgraph": small, "magnitude": by_magnitude(model)}, test[len(test) // 2]
    with torch.no_grad():
        classes = {name: torch.cat([m(**batch).logits.argmax(1) for batch in test]) for name, m in models.items()}
        times = best_times({name: lambda m=m: m(**usual) for name, m in models.items()})
    print(f"| Model | Parameters | Agreement on {len(classes['original']):,} texts | Speed |\n|---|---|---|---|")
    for name, m in models.items():
        agreement = (classes[name] == classes["original"]).float().mean()
        print(f"| {name} | {m.num_parameters():,} | {agreement:.1%} | {times['original'] / times[name]:.2f} |")


if __name__ == "__main__":
    main()
