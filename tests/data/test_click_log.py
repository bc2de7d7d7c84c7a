import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from tests.click_logs import made_up_log
from thompsonlab.data import click_log
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import normalised_texts, open_log, split_by_time
from thompsonlab.errors import InputError

ITEMS = pd.DataFrame(
    {
        "Title": ["a", "b", "c"],
        "Section": ["Sport", "news", None],
        "words": [3, 4, 5],
        "views": [3, 2, 4],
        "clicks": [1, 0, 4],
    }
)


def test_impression_rows_add_up_to_the_item_rows():
    rows = ITEMS.loc[ITEMS.index.repeat(ITEMS["views"])]
    rows = rows.assign(clicked=rows.groupby("Title").cumcount() < rows["clicks"], id=range(9))
    rows = rows.drop(columns=["views", "clicks"]).sample(frac=1, random_state=0)
    rows.iloc[::2, 1] = rows.iloc[::2, 1].str.upper()
    columns = Columns(features="section, words")
    added, given = open_log(rows, columns), open_log(ITEMS, columns)
    pd.testing.assert_frame_equal(added.items, given.items)
    pd.testing.assert_frame_equal(added.features, given.features)
    assert given.features.to_numpy().tolist() == [["sport", 3], ["news", 4], ["", 5]]


def test_rows_are_items_unless_an_identifier_says_otherwise():
    twice = pd.concat([ITEMS, ITEMS])
    assert len(open_log(twice, Columns())) == 6
    assert open_log(twice, Columns(arm="title"))["impressions"].tolist() == [6, 4, 8]


def test_a_usual_name_can_be_turned_down():
    assert open_log(ITEMS.assign(group="A"), Columns(group="none")).stories.tolist() == [0, 1, 2]


def test_a_section_that_is_a_number_is_still_a_category():
    coded = ITEMS.assign(Section=[7, 3, 7])
    assert open_log(coded, Columns()).features["Section"].tolist() == ["7", "3", "7"]
    assert open_log(coded, Columns(features="none")).features.empty


def test_a_missing_number_stands_at_the_mean(capsys):
    log = open_log(ITEMS.assign(words=[3, "?", 6]), Columns(features="words"))
    assert log.features["words"].tolist() == [3, 4.5, 6]
    assert "1 item(s) of the table have no 'words'" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"'words' .* is empty"):
        open_log(ITEMS.assign(words=None), Columns(features="words"))


@pytest.mark.parametrize("other", ["GREEN", "green.", "\uff47reen"])
def test_ids_that_may_be_one_are_pointed_out(other, capsys):
    assert len(open_log(ITEMS.assign(item=["green", other, "red"]), Columns())) == 3
    assert "differ only in case or typing" in capsys.readouterr().err


def test_unnamed_columns_are_not_features():
    assert open_log(ITEMS.assign(ctr=0.5), Columns()).columns.features == ("Section",)


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        (ITEMS.assign(clicks=[1, 3, 0]), Columns(), "'clicks', row 2 .* more than 'views'"),
        (ITEMS.assign(clicks=[1, -1, 0]), Columns(), "'clicks', row 2 .*'-1'"),
        (ITEMS.assign(clicks=0), Columns(), "no clicks"),
        (ITEMS.drop(columns="clicks"), Columns(), "no column 'clicks'.*--reward"),
        (ITEMS.drop(columns="views"), Columns(), "row 3 .*--trials"),
        (ITEMS, Columns(text="body"), "no column 'body'.*--text"),
        (ITEMS, Columns(features=["clicks"]), "is an outcome"),
    ],
)
def test_refusals(frame, columns, message):
    with pytest.raises(InputError, match=message):
        open_log(frame, columns)


def test_too_many_items_are_refused(monkeypatch):
    monkeypatch.setattr(click_log, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match="limit of 2 items"):
        open_log(ITEMS, Columns())


def test_the_papers_filter_and_rescaling():
    frame = made_up_log(50)
    raw, rescaled = (open_log(frame, Columns(), 2000, rescale) for rescale in (False, True))
    assert len(raw) == (frame["impressions"] >= 2000).sum()
    shifted = logit(raw.rates) - logit(raw.rates).mean()
    np.testing.assert_allclose(logit(rescaled.rates), shifted, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dropped", [[], ["date"], ["story"]])
def test_periods_share_no_group_or_text_whatever_the_row_order(seed, dropped):
    frame = made_up_log(100, seed).drop(columns=dropped)
    frame.loc[360:, "headline"] = frame["headline"][:40].str.upper().to_numpy()
    logs = [open_log(f, Columns()) for f in (frame, frame.sample(frac=1, random_state=seed))]
    pd.testing.assert_frame_equal(logs[0].items, logs[1].items)
    log, periods = logs[0], split_by_time(logs[0], (0.65, 0.8))
    assert abs(len(periods[0]) - 260) <= 8
    for labels in (log.stories, normalised_texts(log)):
        assert sum(len(set(labels[rows])) for rows in periods) == len(
            set(labels[np.concatenate(periods)])
        )
    if "date" not in dropped:
        assert log["time"][periods[1]].max() <= log["time"][periods[2]].min()


def test_a_log_too_small_to_split_is_refused():
    with pytest.raises(InputError, match="too few"):
        split_by_time(open_log(ITEMS, Columns()), (0.65, 0.8))


def test_upworthys_own_header_needs_no_flags(tmp_path):
    (tmp_path / "archive.csv").write_text(
        ",created_at,updated_at,clickability_test_id,excerpt,headline,lede,slug,eyecatcher_id,"
        "impressions,clicks,significance,first_place,winner,share_text,square,test_week\n"
        '0,2014-11-20 06:43:16.005,2016-04-02 16:33:38.062,t1,,"Hi, ""you"" ","<p>a\nb</p>",s,,'
        "3052,150,100.0,True,True,,,201446\n"
    )
    log = open_log(tmp_path / "archive.csv", Columns())
    assert log.items.iloc[0].drop("time").tolist() == ["", 'Hi, "you"', "t1", "", 150, 3052]
    assert (log.columns.time, log.columns.features) == ("test_week", ())


def test_the_upworthy_archive_has_its_published_size(data_folder):
    log = open_log(data_folder / "upworthy.csv.gz", Columns())
    assert (len(log), log.stories.max() + 1) == (22_666, 4_873)
    assert round(log["impressions"].sum() / 1e6, 1) == 81.0


@pytest.fixture
def mind(tmp_path):
    (tmp_path / "news.tsv").write_text(
        'N1\tsports\tgolf\t"Open quote, and more\t\tu\t[]\t[]\n'
        'N2\tnews\tus\tA 5" nail\tAbout "it"\tu\t[{"Label": "x"}]\t[]\n'
        "N3\tnews\tus\tNever shown\t\tu\t[]\t[]\n"
    )
    (tmp_path / "behaviors.tsv").write_text(
        "1\tU1\t11/12/2019 1:00:00 PM\t\tN1-1 N2-0\n2\tU2\t11/12/2019 12:00:00 AM\tN3\tN2-1\n"
    )
    return tmp_path


def test_minds_folder_is_read_as_it_is(mind):
    log = open_log(mind, Columns())
    assert log["text"].tolist() == ['A 5" nail', '"Open quote, and more']
    assert (log["clicks"].tolist(), log["impressions"].tolist()) == ([1, 1], [2, 1])
    assert np.diff(log["time"]) == pytest.approx(13 / 24)
    assert log.features["category"].tolist() == ["news", "sports"]
    assert len(open_log(mind, Columns(), min_impressions=2)) == 1


def test_minds_unknown_articles_are_counted_and_can_be_dropped(mind, capsys):
    shown = ["N1-1 N2-0 N8-0", "N1-0 N2-1 N9-1"]
    rows = [f"1\tU1\t11/12/2019 1:00:00 PM\t\t{each}\n" for each in shown]
    (mind / "behaviors.tsv").write_text("".join(rows))
    with pytest.raises(InputError, match=r"2 article.*33\.3%.*--min-impressions 2"):
        open_log(mind, Columns())
    assert open_log(mind, Columns(), min_impressions=2)["impressions"].tolist() == [2, 2]
    (mind / "behaviors.tsv").write_text(rows[0] + 20 * rows[1].replace(" N9-1", ""))
    assert sorted(open_log(mind, Columns())["item"]) == ["N1", "N2"]
    assert "1 article(s) that news.tsv lacks" in capsys.readouterr().err


def test_minds_test_split_is_refused(mind):
    (mind / "behaviors.tsv").write_text("1\tU1\t11/12/2019 1:00:00 PM\t\tN1 N2\n")
    with pytest.raises(InputError, match="training or validation"):
        open_log(mind, Columns())
