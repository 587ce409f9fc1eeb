"""Files that real Keras 2 and 3 wrote, against the outputs that it gave."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import gapgraph as gg

FOLDER = Path(__file__).parent / "keras_files"
EXPECTED = {**np.load(FOLDER / "outputs2.npz"), **np.load(FOLDER / "outputs3.npz")}


@pytest.mark.parametrize("name", ["chain2.h5", "chain3.keras", "branches2.h5", "branches3.keras", "pruned2.h5"])
def test_a_whole_model_gives_the_outputs_of_keras(name):
    net = gg.load(FOLDER / name)
    np.testing.assert_allclose(net.predict(EXPECTED[f"{name} X"]), EXPECTED[f"{name} y"], atol=1e-5)


@pytest.mark.parametrize("name", ["plain2-weights.h5", "plain3.weights.h5"])
def test_weights_alone_run_once_their_activation_is_given(name):
    X, y = EXPECTED[f"{name} X"], EXPECTED[f"{name} y"]
    with pytest.raises(gg.GapgraphError, match="activation"):
        gg.load(FOLDER / name).predict(X)
    np.testing.assert_allclose(gg.load(FOLDER / name, activation="relu").predict(X), y, atol=1e-5)


def test_normalisation_is_the_encoding_and_batch_norm_adds_no_unit():
    net = gg.load(FOLDER / "chain3.keras")
    assert len(net.hidden) == 8 + 7 + 7 + 5
    np.testing.assert_allclose(net.encoding.shift, np.random.default_rng(0).normal(3, 2, (50, 6)).mean(axis=0), 1e-5)


def test_convolutions_are_counted_by_channel():
    audit = gg.analyze(gg.load(FOLDER / "convolutions3.keras"))
    assert (audit.inputs, audit.hidden, audit.outputs) == (3, 4 + 4 + 4 + 2, 3)
    assert audit.weights == 9 * 3 * 4 + (9 * 4 + 4 * 4) + 2 * 2 + 3 * 3 * 6 * 3


def test_an_unknown_layer_is_refused_by_name():
    with pytest.raises(gg.GapgraphError, match="LayerNormalization"):
        gg.load(FOLDER / "custom2.h5")


def write_weights(path, layers):
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = list(layers)
        for name, kernel in layers.items():
            file.create_group(name).attrs["weight_names"] = [] if kernel is None else [f"{name}/kernel:0"]
            if kernel is not None:
                file[name].create_dataset(f"{name}/kernel:0", **kernel)


def test_flattened_features_are_channels_last(tmp_path):
    dense = np.zeros((4 * 3, 2))
    dense[1::3, 0] = 1  # every place of channel 1
    write_weights(tmp_path / "w.h5", {"conv": {"data": np.ones((2, 2, 1, 3))}, "dense": {"data": dense}})
    net = gg.load(tmp_path / "w.h5")
    into_outputs = np.isin(net.edges.target, net.outputs)
    assert net.edges.source[into_outputs].tolist() == [net.hidden[1]]
    assert (net.edges.count[into_outputs].tolist(), net.edges.weight[into_outputs].tolist()) == ([4], [2])


def test_weights_of_a_branching_model_are_no_chain(tmp_path):
    square = {"data": np.ones((3, 3))}
    write_weights(tmp_path / "w.h5", {"dense": square, "add": None, "dense_1": square})
    with pytest.raises(gg.GapgraphError, match="joins branches"):
        gg.load(tmp_path / "w.h5")
    assert len(gg.load(tmp_path / "w.h5", key="dense_1").hidden) == 0


def test_an_array_that_is_huge_or_lies_in_another_file_is_refused(tmp_path):
    write_weights(tmp_path / "huge.h5", {"dense": {"shape": (1000, 10**8), "dtype": "f4", "chunks": (1, 100)}})
    with pytest.raises(gg.GapgraphError, match="would unpack"):
        gg.load(tmp_path / "huge.h5")
    shutil.copy(__file__, tmp_path / "other")
    outside = {"shape": (2, 2), "dtype": "u1", "external": [(str(tmp_path / "other"), 0, 4)]}
    write_weights(tmp_path / "outside.h5", {"dense": outside})
    with pytest.raises(gg.GapgraphError, match="another file"):
        gg.load(tmp_path / "outside.h5")
