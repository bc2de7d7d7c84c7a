import json
import subprocess
import sys

import pytest

from thompsonlab.cli.main import main
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.studies.names import STUDIES


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["thompsonlab", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "thompsonlab", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert "typer" in imported
    assert not imported & {"jax", "pandas", "matplotlib", "torch"}


def test_list_names_everything(command):
    code, printed, _ = command("list")
    assert code == 0
    assert {*AGENTS, *SAMPLERS, *STUDIES} <= set(printed.split())


def test_compare_prints_the_ranking_and_the_path_of_the_report(command, tmp_path):
    code, printed, _ = command(
        "compare", "logistic", "--agents", "random", "--runs", "8", "--horizon", "150"
    )
    report = tmp_path / printed.rpartition("Report: ")[2].strip()
    assert code == 0
    assert "random lost" in printed
    assert json.loads(report.with_name("summary.json").read_text())["runs"] == 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compare nothing", "no study called"),
        ("compare logistic --runs many", "--runs"),
        ("compare logistic --out table.csv", "Cannot write"),
        ("compare table --data table.csv --reward clicked", "clicked"),
        ("compare table --data table.csv --reward y", "row 2"),
        ("compare table --data absent.csv --reward y", "absent.csv"),
    ],
)
def test_a_mistake_prints_one_line_and_exits_with_2(command, tmp_path, arguments, cause):
    (tmp_path / "table.csv").write_text("x,y\n1,0\n2,7\n3,1\n")
    code, printed, complaint = command(*arguments.split())
    assert (code, printed, complaint.count("\n")) == (2, "", 1)
    assert cause in complaint
