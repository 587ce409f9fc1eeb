import json

import pytest

import gapgraph as gg
from gapgraph.cli import main


def test_the_demo_writes_a_model_that_the_other_commands_take(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["demo", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["accuracy"] > 0.95
    assert gg.load(result["model"]).n_edges == result["edges"] <= 400
    assert sorted(path.suffix for path in tmp_path.rglob("*.*")) == [".gap", ".html", ".svg"]
    main(["analyze", result["model"], "--json"])
    assert json.loads(capsys.readouterr().out)["paths"] == result["paths"]
    main(["draw", result["model"], "-o", "again.svg"])
    assert (tmp_path / "again.svg").read_text() == (tmp_path / result["picture"]).read_text()


def test_the_demo_refuses_another_format_before_it_trains(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["demo", "-o", str(tmp_path / "digits.svg")])
    assert ".gap" in capsys.readouterr().err
