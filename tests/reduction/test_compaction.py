"""Compaction keeps the outputs, leaves nothing dead, and adds only biases."""

import numpy as np
import pytest

import gapgraph as gg
from tests import reference


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_keep_their_outputs(seed):
    output = [None, "softmax", "sigmoid"][seed % 3]
    net = reference.random_dag(seed, inputs=3, hidden=20, density=0.05 + seed / 400, output=output, shifted=seed % 2)
    net = net.with_thresholds(0.3 * (seed % 4 == 0))
    small, X = gg.compact(net), np.random.default_rng(seed).normal(size=(20, 3))
    np.testing.assert_allclose(reference.predict(small, X), reference.predict(net, X), atol=1e-5)
    before, after = gg.analyze(net), gg.analyze(small)
    assert (after.dead_hidden, after.hidden) == (0, before.hidden - before.dead_hidden)
    assert after.weights == after.live_weights == before.live_weights
    assert {source for source, _ in reference.graph_of(small).edges - reference.graph_of(net).edges} <= {net.bias}
    assert small.n_edges <= net.n_edges and small.lineage == net.lineage and gg.compact(small) == small


def test_a_unit_without_inputs_emits_its_constant_and_moves_into_a_bias():
    net = gg.Network.from_layers([[[1], [0]], [[1, 4], [0, 2]]], activation="sigmoid")
    small = gg.compact(net)
    assert small.biases(small.outputs).tolist() == pytest.approx([2, 1]) and len(small.hidden) == 1
    for version in (net, small):
        np.testing.assert_allclose(version.predict([[0]]), [[2.5, 1]], rtol=1e-6)


def test_the_saved_file_follows_the_live_edges(tmp_path):
    net = gg.Network.from_layers([np.ones((200, 100)), np.eye(2, 200)])
    gg.save(net, tmp_path / "whole.gap")
    gg.save(gg.compact(net), tmp_path / "live.gap")
    assert (tmp_path / "live.gap").stat().st_size < (tmp_path / "whole.gap").stat().st_size / 20


def test_an_unknown_activation_is_asked_for():
    with pytest.raises(gg.GapgraphError, match=r"cannot compact.*activation="):
        gg.compact(gg.Network.random([2, 2, 2], activation="unknown"))


def test_the_public_lenet(public_data):
    net = gg.load(public_data / "networks/lenet300_stfwn.pt", activation="leaky_relu:0.05")
    small = gg.compact(net)
    assert [layer.units for layer in gg.analyze(small).layers] == [784, 164, 16, 10]
    images, labels = (next((public_data / "mnist").glob(f"t10k-{kind}*")) for kind in ("images", "labels"))
    digits = gg.read_data(images, str(labels))
    for version in (net, small):
        assert np.count_nonzero(version.predict(digits.X).argmax(axis=1) == digits.y) == 8358
