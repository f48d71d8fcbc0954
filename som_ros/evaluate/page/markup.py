"""HTML's plumbing. Whatever is not `Html` is escaped, so a user's names stay text."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2127; --soft: #555e69; --line: #d8dde3; --card: #f5f7f9;
  --good: #0a6b45; --bad: #b3261e; --paper: #fff }
@media screen and (prefers-color-scheme: dark) { :root { --ink: #e6e9ed; --soft: #a5adb8; --line: #39414b;
  --card: #1e242b; --good: #63d3a2; --bad: #ff9d94; --paper: #14181d } }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 68em; margin: 1.5em auto; padding: 0 1em;
  color: var(--ink); background: var(--paper); overflow-wrap: anywhere }
h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1.2em; margin: 1.6em 0 .4em }
h3 { font-size: 1em; margin: 1.2em 0 .4em } p { margin: .4em 0 }
small, figcaption, .note { color: var(--soft); font-size: .875em }
.cards, .pictures { display: grid; gap: .75em;
  grid-template-columns: repeat(auto-fit, minmax(min(14em, 100%), 1fr)) }
.pictures { grid-template-columns: repeat(auto-fill, minmax(min(24em, 100%), 1fr)) }
.card { background: var(--card); border-radius: .5em; padding: .6em .9em; break-inside: avoid }
h2 small, h3 small { font-weight: normal }
.figure { display: inline-block; white-space: nowrap; font-size: 1.8em; font-weight: 650; line-height: 1.2 }
.origin { float: right; border: 1px solid var(--line); border-radius: 1em; padding: 0 .6em; margin-top: .5em }
.better { color: var(--good) } .worse { color: var(--bad) }
details { border-top: 1px solid var(--line) } details[open] { padding-bottom: 1em }
summary { cursor: pointer; padding: .55em 0 }
figure { margin: .5em 0 } img { max-width: 100%; display: block } .pictures img { width: 100% }
.scrolls { overflow-x: auto } .scrolls img { min-width: 34em }
table { border-collapse: collapse; margin: .5em 0; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: .25em .6em; border-bottom: 1px solid var(--line); text-align: right }
td { white-space: nowrap } th:first-child { text-align: left; padding-left: 0; min-width: 11em }
tbody th { font-weight: normal } th small { display: block }
"""


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *content: str, **attributes: str) -> Html:
    """`class_` gives `class`."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in content)
    return Html(f"<{name}{written}>" + ("" if name in ("img", "meta") else f"{inner}</{name}>"))


def folded(summary: Sequence[str], *content: str, is_open: bool = False) -> Html:
    return tag("details", tag("summary", *summary), *content, **({"open": ""} if is_open else {}))


def scrolling(content: Html) -> Html:
    """What is wider than the screen scrolls in its own place, by keyboard too."""
    return tag("div", content, class_="scrolls", tabindex="0")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Html:
    head = tag("tr", *(tag("th", cell, scope="col") for cell in header))
    body = (tag("tr", tag("th", name, scope="row"), *(tag("td", c) for c in cells)) for name, *cells in rows)
    return scrolling(tag("table", tag("thead", head), tag("tbody", *body)))


def image(figure: Figure, description: str, *, is_photo: bool = False) -> Html:
    data, (kind, dpi) = io.BytesIO(), ("jpeg", 180) if is_photo else ("png", 100)
    with warnings.catch_warnings():  # A name in a script that Matplotlib's font lacks is whole in the text.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing")
        figure.savefig(data, format=kind, dpi=dpi)
    return tag(
        "img", alt=description, src=f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    )


def document(title: str, *body: str) -> str:
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(_STYLE)),
    )
    return f"<!doctype html>\n{tag('html', tag('head', *head), tag('body', *body), lang='en')}\n"
