"""What the benchmark commands share: resumable steps, and tables with intervals over runs."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from recordings import OUT, recordings
from scipy import stats

from som_ros.cli.main import main as som
from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.evaluate.beam_scores import summarise_beams
from som_ros.evaluate.channel_scores import summarise_channels
from som_ros.evaluate.evaluation import Evaluation
from som_ros.evaluate.report import html_report
from som_ros.evaluate.score_text import number
from som_ros.recording.bag import Bag

CACHE = OUT / "cache"
Results = dict[str, Any]


def bags(name: str) -> list[Bag]:
    return [Bag(path) for path in recordings(name)]


def run_som(*command: object) -> None:
    with redirect_stdout(sys.stderr):  # Standard output is for the tables.
        if status := som([str(word) for word in command]):
            raise SystemExit(status)


def trained(name: str, kind: str, paths: Sequence[Path], *options: object) -> Path:
    """A model from `som train`, which is run unless the model is there already."""
    model = OUT / "models" / f"{name}.onnx"
    if not model.exists():
        run_som("train", kind, *paths, "-o", model, "--cache", CACHE, *options)
    return model


def kept(name: str, work_out: Callable[[], Results], folder: Path = OUT / "results") -> Results:
    """Results from a folder, where they are put the first time."""
    path = folder / f"{name}.json"
    if not path.exists():
        results = work_out()
        with staged(path) as partial:
            partial.write_text(json.dumps(results), "utf-8")
    loaded: Results = json.loads(path.read_text("utf-8"))
    return loaded


def measured(
    name: str,
    run: Callable[[], Evaluation],
    more: Callable[[Evaluation], Any] | None = None,
) -> Results:
    """Scores by scheme, with each run's under `runs`. A report is left beside them."""

    def work_out() -> Results:
        evaluation = run()
        scores = evaluation.scores()
        for scheme, slots in evaluation.beam.items():
            scores["beam"][scheme]["runs"] = [summarise_beams(each) for each in slots]
        for scheme, links in evaluation.channel.items():
            scores["channel"][scheme]["runs"] = [summarise_channels(each) for each in links]
        (OUT / "results").mkdir(parents=True, exist_ok=True)
        (OUT / "results" / f"{name}.html").write_text(html_report(evaluation, name), "utf-8")
        return {"more": more(evaluation) if more else None, **scores["beam"], **scores["channel"]}

    return kept(name, work_out)


def overlaps(boxes: Array, others: Array) -> Array:
    """(n, m) intersections over unions, of boxes as left, top, right and bottom."""
    pairs = boxes[:, None], others
    common = (np.minimum(*pairs)[..., 2:] - np.maximum(*pairs)[..., :2]).clip(0).prod(axis=2)
    first, second = ((each[..., 2:] - each[..., :2]).prod(axis=-1) for each in pairs)
    return np.asarray(common / (first + second - common))


def cell(scores: Results, key: str, *, interval: bool = False) -> str:
    """A pooled score and, if asked, the half-width of Student's 95% interval over runs."""
    values = [run[key] for run in scores["runs"] if run.get(key) is not None]
    if not interval or len(values) < 3:
        return number(scores.get(key))
    half = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{number(scores[key])} ± {half:.2g}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(row), "|", flush=True)
