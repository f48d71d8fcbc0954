"""Scores as one HTML page that needs nothing else."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from matplotlib.figure import Figure

from som_ros.core.geometry import NANOSECONDS
from som_ros.evaluate.beam_figures import beam_figures
from som_ros.evaluate.beam_scores import ARRAY_SIZES
from som_ros.evaluate.channel_figures import channel_figures
from som_ros.evaluate.handover_scores import HANDED_KEYS
from som_ros.evaluate.page.glossary import MEANINGS
from som_ros.evaluate.page.headlines import Headline, Topic, topics_of
from som_ros.evaluate.page.markup import Html, document, folded, image, scrolling, table, tag
from som_ros.evaluate.page.scenes import Picture, pictures_of
from som_ros.evaluate.pictures import beam_picture, channel_picture
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.score_text import rows_of
from som_ros.evaluate.traced_scores import TRACED_KEYS
from som_ros.evaluate.worst_cases import Case
from som_ros.recording.bag import SITE_FILE, Bag

_ORIGINS = {"unknown": "origin unknown"}
_CASES = {
    "traced": "Beams, by the rate that was lost",
    "blockage": "Warnings of blockage",
    "handed": "Hand-over, by the rate that was lost",
    "beam": "Beams, by the rate that was lost against perfect beam alignment",
    "swept": "Beams, by the power that was lost",
    "channel": "Channels, by the error of the gain",
}
_NAMED = 3  # The most recordings that are described before the figures.


def pictures(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    for part, draw in ("beam", beam_picture), ("channel", channel_picture):
        if part in evaluation.examples and (figure := draw(*evaluation.examples[part])):
            yield part, figure


def html_report(evaluation: Evaluation, title: str = "som_ros") -> str:
    """The few figures that matter, the worst cases, and then everything else, folded."""
    topics = list(topics_of(evaluation, evaluation.scores()))
    return document(
        title,
        tag("header", tag("h1", title), *_introduction(evaluation)),
        *(tag("section", *_headlines(topic, evaluation)) for topic in topics),
        tag("section", *_worst_cases(evaluation), id="cases"),
        tag("section", tag("h2", "Every score and figure"), *_the_rest(evaluation, topics), id="rest"),
    )


def _names(bags: Sequence[Bag]) -> dict[Path, str]:
    """Each bag's folder, with as few of those above it as tell them all apart."""
    paths = {bag.path for bag in bags}
    for count in range(1, max([1, *(len(path.parts) for path in paths)]) + 1):
        names = {path: Path(*path.parts[-count:]).as_posix() for path in paths}
        if len(set(names.values())) == len(paths):
            break
    return names


def _conditions(evaluation: Evaluation) -> Iterator[str]:
    """The trial's own, and what `--site` and `--params` have changed."""
    others = {bag.site_file.name for bag in evaluation.bags if bag.site_file != bag.path / SITE_FILE}
    yield from (f"the site file {name}" for name in sorted(others))
    if trial := evaluation.trial:
        yield from trial.conditions()
        for node, values in trial.parameters.items():
            if stated := [f"{key} = {value}" for key, value in values.items() if key != "horizon"]:
                yield f"{node}'s {', '.join(stated)}"


def _introduction(evaluation: Evaluation) -> Iterator[Html]:
    bags, trial, names = evaluation.bags, evaluation.trial, _names(evaluation.bags)
    described = [
        tag("p", f"{names[bag.path]}: {bag.site.name} ({source.kind}). {source.description}", class_="note")
        for bag in bags
        for source in [bag.site.source]
    ]
    if len(bags) <= _NAMED:
        yield from described
    else:
        yield folded([f"{len(bags)} recordings"], *described)
    if conditions := list(_conditions(evaluation)):
        yield tag("p", f"Scored with {'; '.join(conditions)}.")
    if trial and (seen := [names[bag.path] for bag in bags if trial.was_trained_on(bag)]):
        yield tag("p", f"A model was trained on {', '.join(seen)}, which flatters it.", class_="worse")


def _headlines(topic: Topic, evaluation: Evaluation) -> Iterator[Html]:
    lead, scores = next(iter(topic.scores.items()))
    kinds = sorted(kind for part, kind in evaluation.origins if part == topic.part)
    origin = " and ".join(_ORIGINS.get(kind, kind) for kind in kinds)
    yield tag("h2", topic.title, " ", tag("small", f"scheme {lead}"))
    cards = (
        _card(each, scores.get(each.key), topic.baseline.get(each.key), origin) for each in topic.headlines
    )
    yield tag("div", *cards, class_="cards")
    yield tag("p", topic.note, class_="note")
    if len(topic.scores) > 1:
        rows = [
            [name, *(h.shown(found.get(h.key)) for h in topic.headlines)]
            for name, found in topic.scores.items()
        ]
        yield folded(
            [f"The {len(rows)} schemes side by side"],
            table(["Scheme", *(h.words for h in topic.headlines)], rows),
        )


def _card(headline: Headline, value: float | None, baseline: float | None, origin: str) -> Html:
    parts = [tag("small", origin, class_="origin")]
    if value is None:
        parts += [
            tag("div", "None", class_="figure"),
            tag("p", f"Nothing to score: {MEANINGS[headline.key]}."),
        ]
    else:
        degrees = f"({math.degrees(value):.2f}°) " if headline.unit == "rad" else ""
        parts += [tag("div", headline.shown(value), class_="figure"), tag("p", degrees, headline.words)]
    if verdict := headline.verdict(value, baseline):
        judged = f"{verdict.capitalize()} the baseline's {headline.shown(baseline)}"
        parts.append(
            tag(
                "p",
                tag("strong", judged, class_=verdict.split()[0]),
                f": {headline.baseline}.",
                class_="note",
            )
        )
    return tag("div", *parts, class_="card", title=headline.key)


def _worst_cases(evaluation: Evaluation) -> Iterator[Html]:
    """Those of the first scheme that has each kind of score."""
    chosen = {}
    for part in _CASES:
        lead = next(iter(getattr(evaluation, "traced" if part == "blockage" else part)), "")
        if cases := evaluation.worst_cases.get((part, lead)):
            chosen[part, lead] = cases
    drawn = pictures_of([case for cases in chosen.values() for case in cases])
    names = _names([*evaluation.bags, *(case.bag for case in drawn)])
    yield tag("h2", "The worst cases")
    yield tag(
        "p",
        "The worst slot of each kind of fault, the costliest first."
        if chosen
        else "None: no scored slot lost anything.",
        class_="note",
    )
    for (part, lead), cases in chosen.items():
        yield tag("h3", _CASES[part], " ", tag("small", f"scheme {lead}"))
        for case in cases:
            yield _case(case, names[case.bag.path], drawn[case], is_open=case is cases[0])


def _case(case: Case, recording: str, drawn: Sequence[Picture], *, is_open: bool) -> Html:
    bag, count = case.bag, f"; the worst of {case.similar:,}" if case.similar > 1 else ""
    seconds = (case.stamp_ns - next(bag.records(bag.types)).time_ns) / NANOSECONDS
    where = f"{' to '.join(case.ends)}, {seconds:.2f} s into {recording}{count}"
    said = (
        ["The scheme's status was ", tag("q", case.said), "."]
        if case.said
        else ["The scheme sent nothing for it."]
    )
    figures = (
        tag("figure", image(figure, caption, is_photo=is_photo), tag("figcaption", caption))
        for figure, caption, is_photo in drawn
    )
    return folded(
        [tag("strong", case.cause), " ", tag("small", where)],
        tag("p", case.outcome),
        tag("p", *said, f" {case.aim} ", tag("small", f"Stamp: {case.stamp_ns} ns.")),
        tag("div", *figures, class_="pictures"),
        is_open=is_open,
    )


def _the_rest(evaluation: Evaluation, topics: Sequence[Topic]) -> Iterator[Html]:
    for topic in topics:
        keys = list(dict.fromkeys(key for found in topic.scores.values() for key in found))
        groups = {"": {"traced": TRACED_KEYS, "handed": HANDED_KEYS}.get(topic.part, keys)}
        if topic.part == "beam":
            own = [key for key in keys if key not in ("top_k_energy", *TRACED_KEYS, *HANDED_KEYS)]
            by_size = [key for key in own if key.endswith(tuple(f"_{size}" for size in ARRAY_SIZES))]
            groups = {
                ": angle error and beams (Table IV)": [key for key in own if key not in by_size],
                ": rate and outage, by antennas at each end (Table V)": by_size,
            }
        for suffix, group in groups.items():
            header, *rows = rows_of(topic.scores, group)
            worded = [[tag("span", MEANINGS.get(key, ""), tag("small", key)), *cells] for key, *cells in rows]
            if rows:
                yield folded([topic.title, suffix], table(["Score", *header[1:]], worded))
    names = {"beam": "Beams on a camera frame", "channel": "Scatterers from above"}
    for name, figure in chain(
        ((names[part], figure) for part, figure in pictures(evaluation)),
        beam_figures(evaluation.beam, evaluation.top_k_energy) if evaluation.beam else (),
        channel_figures(evaluation.channel),
    ):
        yield folded([name], scrolling(image(figure, name)))
