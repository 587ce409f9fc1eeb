"""Writes the small Keras files beside it, with rows and Keras's own outputs. Needs tensorflow, tf_keras and
tensorflow-model-optimization, which the project does not: run `python make.py 2`, then `python make.py 3`."""

import os
import sys
from pathlib import Path

import numpy as np


def chain(keras, layers):
    norm = layers.Normalization()
    norm.adapt(np.random.default_rng(0).normal(3, 2, (50, 6)))
    before = [layers.Dense(8), layers.BatchNormalization(), layers.Activation("relu"), layers.Dropout(0.2)]
    after = [layers.Dense(7, "gelu"), layers.BatchNormalization(scale=False), layers.Dense(7, use_bias=False)]
    ending = [layers.LeakyReLU(0.1), layers.Dense(5), layers.PReLU(), layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((6,)), norm, *before, *after, *ending])


def branches(keras, layers):
    rows, shared = keras.Input((6,)), layers.Dense(8, "tanh")
    inner = keras.Sequential([keras.Input((8,)), layers.Dense(8), layers.BatchNormalization(), layers.ReLU()])
    hidden = layers.Dense(8, "swish")(rows)
    total = layers.Add()([hidden, shared(shared(hidden))])
    joined = layers.Concatenate()([layers.Average()([inner(total), total]), rows])
    return keras.Model(rows, layers.Dense(3)(joined))


def convolutions(keras, layers):
    image = keras.Input((11, 11, 3))
    maps = layers.Conv2D(4, 3, strides=2, padding="same", activation="relu")(layers.ZeroPadding2D(1)(image))
    branch = layers.SeparableConv2D(4, 3, padding="same")(layers.ReLU(6.0)(maps))
    maps = layers.Concatenate()([layers.Add()([maps, branch]), layers.Conv2D(2, 1, groups=2)(maps)])
    return keras.Model(image, layers.Dense(3)(layers.Flatten()(layers.MaxPooling2D(3, 2)(maps))))


def plain(keras, layers):
    return keras.Sequential([keras.Input((6,)), layers.Dense(6, "relu"), layers.Dense(6, "relu"), layers.Dense(3)])


def pruned(keras, layers):
    import tensorflow_model_optimization as toolkit

    return toolkit.sparsity.keras.prune_low_magnitude(plain(keras, layers))


def custom(keras, layers):
    return keras.Sequential([keras.Input((6,)), layers.Dense(3), layers.LayerNormalization(), layers.Dense(2)])


def main(version):
    os.environ["TF_USE_LEGACY_KERAS"] = str(int(version == "2"))
    keras, rng, folder = (
        __import__({"2": "tf_keras", "3": "keras"}[version]),
        np.random.default_rng(0),
        Path(__file__).parent,
    )
    files = {
        "2": {chain: ".h5", branches: ".h5", plain: "-weights.h5", pruned: ".h5", custom: ".h5"},
        "3": {chain: ".keras", branches: ".keras", convolutions: ".keras", plain: ".weights.h5"},
    }
    expected = {}
    for build, ending in files[version].items():
        model, name = build(keras, keras.layers), f"{build.__name__}{version}{ending}"
        for weight in model.weights:
            if "mask" in weight.name:
                weight.assign(rng.integers(0, 2, weight.shape).astype("float32"))
            elif any(part in weight.name for part in ("bias", "alpha", "beta", "gamma", "moving")):
                weight.assign(rng.uniform(0.2, 1, weight.shape).astype("float32"))
        (model.save_weights if "weights" in ending else model.save)(str(folder / name))
        rows = rng.normal(size=(4, *model.input_shape[1:])).astype("float32")
        expected |= {f"{name} X": rows, f"{name} y": np.array(model(rows))}
    np.savez_compressed(folder / f"outputs{version}.npz", **expected)


if __name__ == "__main__":
    main(sys.argv[1])
