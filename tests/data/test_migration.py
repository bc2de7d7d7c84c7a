"""Files that hold an old name still open. `tests/format_*/` has whole samples."""

import json

import pytest

import thompsonlab as tl
from thompsonlab.data.migration import migrate_settings
from thompsonlab.registry.names import AGENTS
from thompsonlab.studies.study_file import read_study_file


@pytest.mark.parametrize(("leaps", "steps"), [(None, 8), (3, 3)])
@pytest.mark.parametrize("command", ["compare", "backtest", "replay"])
def test_leaps_overrides_the_leapfrog_steps_unless_it_is_null(command, leaps, steps):
    agent = {"agent": "hmc-ts", "leapfrog_steps": 8, "leaps": leaps}
    settings = {"format": 2, "command": command, "agents": {"mine": agent, "a": "always:a"}}
    agents = migrate_settings(settings)["agents"]
    assert agents == {"mine": {"agent": "hmc-ts", "leapfrog_steps": steps}, "a": "always:a"}
    assert "leapfrog_steps" in AGENTS["hmc-ts"].defaults()


def test_a_stored_comparison_names_its_columns_as_today(tmp_path):
    options = {"data": "t.csv", "label": "y", "columns": ["x"], "features": 10}
    stored = {"format": 2, "study": "linear", "options": options, "versions": {}}
    (path := tmp_path / "settings.json").write_text(json.dumps(stored))
    expected = {"data": tmp_path / "t.csv", "reward": "y", "features": ["x"]}
    assert read_study_file(path)["options"] == expected


def test_a_study_file_is_translated_unless_it_states_todays_format(tmp_path):
    path, text = tmp_path / "study.toml", 'study = "table"\n[options]\nlabel = "bought"'
    path.write_text(text)
    assert read_study_file(path)["options"] == {"reward": "bought"}
    path.write_text(f"format = 3\n{text}")
    with pytest.raises(tl.InputError, match="no option called 'label'"):
        tl.compare(path)


def test_a_stored_run_of_contextual_ps_ar_keeps_its_network_and_a_study_file_gets_the_new_one():
    def migrated(**stored):
        agents = {"mine": {"agent": "ps-ar-contextual"}}
        return migrate_settings({"study": "contextual", "agents": agents, **stored})["agents"]

    assert migrated(format=2, versions={})["mine"]["anchored"] is False
    assert "anchored" not in migrated()["mine"]
