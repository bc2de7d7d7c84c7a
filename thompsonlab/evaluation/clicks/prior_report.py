"""The words, figures and tables that describe a learned prior."""

import numpy as np
import pandas as pd
import scipy

from thompsonlab.data.click_log import USUAL_NAMES
from thompsonlab.data.variants import unrandomised
from thompsonlab.evaluation.clicks.held_out import LEARNED, NO_TEXT, UNIFORM, HeldOut
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.items.wording import words
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, interval, listed
from thompsonlab.reports.plots import GUIDE, canvas, shortened

FEW_STORIES = 30
FEWEST_USES, WORDS_SHOWN = 10, 8
FIRST_DATE, LAST_DATE = 7_000, 25_000  # days since 1970 that are taken for dates on an axis


def finding(held_out: HeldOut) -> list[str]:
    """How the prior did against the uniform one, whether text helped, and its coverage."""
    covered, gain = held_out.scores[LEARNED].coverage()["0.9"], held_out.gain(UNIFORM)
    verdict = "better than" if gain.low > 0 else "not clearly better than"
    if NO_TEXT not in held_out.scores:
        text = "It uses no text."
    else:
        verdict_on_text = "Text helps" if held_out.text_helps else "Text gives no gain to speak of"
        text = f"{verdict_on_text}: {interval(held_out.gain(NO_TEXT))} nats an item."
    return [
        f"On {len(held_out.items):,} held-out items, the learned prior predicted clicks {verdict} "
        f"the uniform prior, by {interval(gain)} nats an item.",
        text,
        f"Its 90% intervals held {covered:.0%} of their logged rates.",
        *[
            f"It ordered {pairs.accuracy:.0%} (± {pairs.se:.0%}) of the {pairs.number:,} pairs of "
            f"one story's variants that differed at p < {level}."
            for level, pairs in list(held_out.pairs.items())[-1:]
        ],
    ]


def warnings(fit: Fit, held_out: HeldOut) -> list[str]:
    """Reasons to distrust the held-out check."""
    stories, messages = held_out.items.stories.max() + 1, []
    if fit.log.columns.time is None:
        messages.append(
            "The log has no time column, so it was split at random and drift is not followed. "
            "Later items may be harder to predict; name a column with --time."
        )
    if stories < FEW_STORIES:
        messages.append(
            f"Only {stories} independent items or groups were held out; results are rough."
        )
    elif (covered := held_out.scores[LEARNED].coverage()["0.9"]) < 0.85 - 0.6 / np.sqrt(stories):
        messages.append(
            f"The prior was overconfident: 90% intervals held only {covered:.0%} of later rates. "
            "Those items differ from the earlier ones, so learn the prior again often."
        )
    return messages


def scores(held_out: HeldOut) -> pd.DataFrame:
    """A row for each prior."""
    return pd.DataFrame(
        {
            "prior": name,
            "loss": f"{scored.loss.mean():,.2f}",
            "below uniform": interval(None if name == UNIFORM else held_out.gain(UNIFORM, name)),
            "50% coverage": f"{scored.coverage()['0.5']:.1%}",
            "90% coverage": f"{scored.coverage()['0.9']:.1%}",
            "90% width": f"{scored.width.mean():.2%}",
        }
        for name, scored in held_out.scores.items()
    )


def sections(fit: Fit, held_out: HeldOut) -> list[Section]:
    """The check on held-out items, and then the prior that was saved."""
    caption = (
        "Loss is the sequence loss of an item's clicks in nats, with 95% intervals that count a "
        "group as one case. Intervals are for the logged rate, before any of the item's clicks."
    )
    figures = [_coverage(held_out)]
    saved = [_level(fit)] if len(fit.prior.drift.times) > 1 else []
    if fit.prior.reads_text or fit.prior.features.kinds:  # or else all items are alike
        figures.insert(0, _calibration(held_out))
        saved.append(_training(fit))
    tables = [ReportTable(scores(held_out), caption), *_examples(held_out), *_words(held_out)]
    return [
        Section("Predictions for held-out items", figures=figures, tables=tables),
        Section("The saved prior", [_described(fit)], saved),
    ]


def method(fit: Fit) -> Section:
    """How the log was read and split."""
    columns = vars(fit.log.columns)
    roles = {role: role for role in USUAL_NAMES} | {"within": "what compared variants share"}
    roles |= {"reward": "clicks", "trials": "impressions", "arm": "item"}
    used = [f"“{columns[role]}” as {meaning}" for role, meaning in roles.items() if columns[role]]
    used += [f"“{name}” as a feature" for name in columns["features"] or ()]
    paragraphs = [
        f"The log has {len(fit.log):,} items and {fit.log['impressions'].sum():,.0f} impressions. "
        f"It was read with {listed(used)}; other columns were ignored.",
        "The last 20% of the items were held out, in whole groups and without any whose text had "
        "run before. The prior that was checked on them saw none of their clicks, and held the "
        "general click rate where it last knew it. The saved prior was then learned from all the "
        "items. It assumes that an item's rate stays the same while it runs, and that new items "
        "are made and shown as the old ones were.",
    ]
    if faulty := int(unrandomised(fit.log).sum()):
        paragraphs.append(
            "The archive's authors say that its tests from 2013-06-25 to 2014-01-10 were not "
            f"properly randomised. Those {faulty:,} items are left out of contrasts within a story."
        )
    return Section("Method and assumptions", paragraphs)


def _described(fit: Fit) -> str:
    prior, story = fit.prior, fit.with_story.story
    text = "the text's n-grams" if prior.reads_text else "no text"
    text += "" if prior.encoder is None else f" and its embedding by {prior.encoder.name}"
    if fit.tuned is not None:
        text += ", fine-tuned" if fit.tuned.epoch else ", left frozen as fine-tuning did not help"
    if others := [f"“{name}”" for name in prior.features.kinds]:
        text += f", {'and also' if prior.reads_text else 'only'} {listed(others)}"
    sentences = (
        f"A {fit.learner.head} head reads {text}. The mean click rate ended at {prior.rate:.2%}, "
        f"so a PS-AR draw generates at least {prior.generated:,} outcomes."
    )
    if story is not None:
        sentences += (
            f" A story's variants share an effect with an sd of {story.sd.value:.2f} in logits."
        )
    return sentences


def _calibration(held_out: HeldOut) -> ReportFigure:
    predicted, logged = 100 * held_out.scores[LEARNED].mean, 100 * held_out.items.rates
    bins = np.array_split(np.argsort(predicted), min(10, len(predicted)))
    x, y = (np.array([rates[rows].mean() for rows in bins]) for rates in (predicted, logged))
    with canvas("predicted click rate (%)", "logged click rate (%)") as plot:
        plot.axes.plot(x, y, "o")
        ends = [0, 1.1 * max(x.max(), y.max())]
        plot.axes.plot(ends, ends, **GUIDE)
        return plot.finish(
            "calibration",
            "Held-out items in tenths, by prediction. Rising dots mean that the prior ranks "
            "them; a gap from the diagonal means that the general rate moved.",
        )


def _coverage(held_out: HeldOut) -> ReportFigure:
    levels = np.linspace(0, 1, 41)
    with canvas("the interval's level", "share of logged rates inside") as plot:
        for name, scored in held_out.scores.items():
            inside = (abs(scored.rank - 0.5)[:, None] < levels / 2).mean(0)
            plot.curve(name, levels, inside)
        plot.axes.plot([0, 1], [0, 1], **GUIDE)
        caption = "A calibrated prior follows the diagonal. Below it is overconfident."
        return plot.finish("prior-coverage", caption)


def _level(fit: Fit) -> ReportFigure:
    times = np.array(fit.prior.drift.times)
    rates = 100 * scipy.special.expit(fit.prior.drift.levels)
    dated = times[0] > FIRST_DATE and times[-1] < LAST_DATE
    with canvas("time", "mean click rate (%)") as plot:
        plot.axes.plot(pd.to_datetime(times, unit="D") if dated else times, rates)
        plot.axes.set_ylim(bottom=0)
        plot.axes.tick_params(axis="x", labelrotation=30)
        caption = "The general click rate, smoothed. The prior starts from its last value."
        return plot.finish("level", caption)


def _training(fit: Fit) -> ReportFigure:
    curve = fit.trained.curve["validation"]
    with canvas("epoch", "change in loss (nats an item)") as plot:
        plot.axes.plot(curve - curve[0])
        plot.axes.plot(fit.trained.epoch, curve[fit.trained.epoch] - curve[0], "o")
        caption = "The head's loss on items kept out of training. The dot is the epoch kept."
        return plot.finish("training", caption)


def _examples(held_out: HeldOut) -> list[ReportTable]:
    if not held_out.text_helps:
        return []
    predicted, items = held_out.scores[LEARNED].mean, held_out.items
    order = pd.Series(predicted).sort_values(ascending=False).index
    order = order[~pd.Series(items["text"][order]).duplicated().to_numpy()]
    rows = pd.unique(np.r_[order[:5], order[-5:]])
    frame = {
        "text": [shortened(text, 200) for text in items["text"][rows]],
        "predicted (%)": 100 * predicted[rows],
        "logged (%)": 100 * items.rates[rows],
    }
    return [ReportTable(pd.DataFrame(frame), "The held-out texts predicted highest and lowest.")]


def _words(held_out: HeldOut) -> list[ReportTable]:
    items, logs = held_out.items, np.log(held_out.scores[LEARNED].mean)
    frame = pd.DataFrame(
        {"word": [sorted({*words(text)}) for text in items["text"]], "story": items.stories}
    )
    frame = frame.assign(predicted=logs - logs.mean(), logged=items.rates / items.rates.mean())
    by_word = frame.explode("word").groupby(["word", "story"]).mean().groupby("word")
    found = by_word.mean().assign(stories=by_word.size()).query(f"stories >= {FEWEST_USES}")
    if found.empty or not held_out.text_helps:
        return []
    found = found.iloc[np.argsort(-found["predicted"] * np.sqrt(found["stories"]))]
    found = found[~np.isin(np.arange(len(found)), range(WORDS_SHOWN, len(found) - WORDS_SHOWN))]
    table = {
        "word": [shortened(word) for word in found.index],
        "stories": found["stories"].to_numpy(),
        "prior": [f"{change:+.0%}" for change in np.expm1(found["predicted"])],
        "logged rate": [f"{change:+.0%}" for change in found["logged"] - 1],
    }
    caption = (
        "The words that most clearly go with a higher or a lower prior, over all held-out texts. "
        "A word also stands for its subject, so adding it to a text need not do the same."
    )
    return [ReportTable(pd.DataFrame(table), caption)]
