import json

import numpy as np
import pandas as pd
import pytest

import gapgraph as gg
from gapgraph.cli import main


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = gg.Network.random([3, 20, 10, 2], activation="tanh", output="softmax")
    net = net.with_names(["a", "b", "c"], net.inputs).keep_edges(net.edges.source != net.hidden[0])
    gg.save(net, "net.gap")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=["a", "b", "c"])
    table.assign(label=np.array(["no", "yes"])[net.predict(table).argmax(axis=1)]).to_csv("rows.csv", index=False)
    return net


def reduced(capsys, *options):
    main(["reduce", "net.gap", "--json", *options])
    return json.loads(capsys.readouterr().out)


def test_without_rows_only_dead_units_go(net, capsys):
    result = reduced(capsys, "-o", "small.gap")
    assert result["removals"] == [{"unit": 3, "layer": 1, "reason": "dead", "partner": None}]
    assert gg.load("small.gap") == gg.compact(net)


@pytest.mark.parametrize("keep, units", [("0.5", 15), ("20%", 6), ("8,3", 11), ("[8, 3]", 11), ("1", 30)])
def test_keep_is_a_share_or_widths(net, capsys, keep, units):
    assert reduced(capsys, "--data", "rows.csv", "--keep", keep, "-o", "small.gap")["after"]["units"] == units
    assert len(gg.load("small.gap").hidden) == units


def test_the_summary_says_what_changed(net, capsys):
    main(["reduce", "net.gap", "--data", "rows.csv", "--target", "label", "--max-accuracy-drop", "5%"])
    text = capsys.readouterr().out
    assert "widths   [20, 10] -> [" in text and "accuracy 100.00% -> " in text and "nothing written" in text


@pytest.mark.parametrize(
    "options, message",
    [(["-o", "net.gap"], "also an input"), (["--keep", "0.5"], "give --data"), (["--keep", "most"], "such as 0.2")],
)
def test_mistakes_get_one_line(net, capsys, options, message):
    with pytest.raises(SystemExit):
        main(["reduce", "net.gap", *options])
    assert message in capsys.readouterr().err
    assert gg.load("net.gap") == net


def test_a_public_network_loses_two_thirds_of_its_units(public_data, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    net = gg.load(public_data / "networks/ffnnSIGMOID__Point_6x200.onnx")
    train, test = (gg.read_data(public_data / f"mnist/{part}-images-idx3-ubyte.gz") for part in ("train", "t10k"))
    gg.save(gg.reduce(net, train.X, train.y, keep=0.32).network, tmp_path / "small.onnx")
    session = runtime.InferenceSession(tmp_path / "small.onnx")
    scores = session.run(None, {session.get_inputs()[0].name: test.X})[0]
    assert np.mean(scores.argmax(axis=1) == test.y) >= 0.9766 - 0.003
