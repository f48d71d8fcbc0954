"""The schemes that a node can run, by name."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from som_ros.beam.scheme import BeamScheme
from som_ros.channel.scheme import ChannelScheme
from som_ros.core.errors import SomError
from som_ros.core.settings import Settings, read_yaml, validate
from som_ros.core.site import Site

DEFAULT = "default"
_LEARNED_BEAMS = "mmff-geo"  # The default's learned form, which a model selects.
BEAM_SCHEMES = {
    DEFAULT: "som_ros.beam.traced:Traced",
    "traced": "som_ros.beam.traced:Traced",
    "mmff-geo": "som_ros.beam.mmff_geo:MmffGeo",
    "geometric": "som_ros.beam.geometric:Geometric",
    "sweeps": "som_ros.beam.sweeps:Sweeps",
    "mmff": "som_ros.beam.mmff:Mmff",
    "mmff-no-awln": "som_ros.beam.mmff:MmffNoAwln",
    "i-pb": "som_ros.beam.mmff:ImageOnly",
    "d-pb": "som_ros.beam.mmff:DepthOnly",
    "c-pb": "som_ros.beam.mmff:CsiOnly",
    "v-a-bp": "som_ros.beam.mmff:BeamClassifier",
}
TRUTH_SCHEMES = ("hold", "kf", "ekf", "dfrc", "dl-pb")  # Beam baselines in evaluate/baselines.py.
RADIO_BASELINES = ("stale-sweep", "line-of-sight", "position")  # Those in evaluate/radio_baselines.py.
BASELINES = (*TRUTH_SCHEMES, *RADIO_BASELINES)
CHANNEL_SCHEMES = {
    DEFAULT: "som_ros.channel.learned:LearnedMirrors",
    "mirrors-net": "som_ros.channel.learned:LearnedMirrors",
    "mirrors": "som_ros.channel.mirrors:Mirrors",
    "paper": "som_ros.channel.paper:Paper",
    "nearest": "som_ros.channel.paper:Nearest",
    "random": "som_ros.channel.paper:Random",
    "zero": "som_ros.channel.paper:Zero",
    "tr37885": "som_ros.channel.tr37885:Tr37885",
}

T = TypeVar("T")


def beam_scheme(name: str) -> type[BeamScheme]:
    return _checked(name, BEAM_SCHEMES, BeamScheme)  # type: ignore[type-abstract]


def channel_scheme(name: str) -> type[ChannelScheme]:
    return _checked(name, CHANNEL_SCHEMES, ChannelScheme)  # type: ignore[type-abstract]


def build_scheme(kind: Callable[..., T], site: Site, model: str, settings: str) -> T:
    """A scheme that has a `settings_type` gets those too: from the file `settings`, or else its defaults."""
    weights = Path(model) if model else None
    if (own := getattr(kind, "settings_type", None)) is None:
        return kind(site, weights)
    if not (isinstance(own, type) and issubclass(own, Settings)):
        raise SomError("a scheme's settings_type must be a subclass of som_ros.core.settings.Settings")
    values = read_yaml(Path(settings)) if settings else None
    return kind(site, weights, validate(own, {} if values is None else values, settings or "scheme_settings"))


def node_for(name: str) -> str:
    """The node that runs a scheme other than `default`."""
    if name in BEAM_SCHEMES or (":" in name and issubclass(load_class(name), BeamScheme)):
        return "beam_predictor"
    if name in CHANNEL_SCHEMES or (":" in name and issubclass(load_class(name), ChannelScheme)):
        return "channel_model"
    if ":" in name:
        raise SomError(f"scheme {name} is not a subclass of BeamScheme or ChannelScheme")
    if name in BASELINES:
        raise SomError(f"scheme {name} is a baseline that uses the truth, so only `som eval` runs it")
    known = dict.fromkeys([*BEAM_SCHEMES, *BASELINES, *CHANNEL_SCHEMES])
    raise SomError(f"unknown scheme {name!r}: choose from {', '.join(known)}, or give module:Class")


def same_scheme(first: str, second: str) -> bool:
    """Whether two names mean one scheme, as `default` and the default's own name do."""
    tables = BEAM_SCHEMES, CHANNEL_SCHEMES
    return first == second or any(first in t and t[first] == t.get(second) for t in tables)


def meant_beam_scheme(name: str, model: object) -> str:
    """`default` takes no model, so with one it means the scheme that corrects it."""
    return _LEARNED_BEAMS if name == DEFAULT and model else name


def takes_surveys(name: str, model: object = None) -> bool:
    return beam_scheme(meant_beam_scheme(name, model)).survey is not BeamScheme.survey


def stands_for(name: str, other: str) -> bool:
    """Whether a name leaves in place a scheme that a model or a parameter file has chosen."""
    return same_scheme(name, other) or (name, other) == (DEFAULT, _LEARNED_BEAMS)


def load_class(reference: str) -> type:
    """Import `module:Class`."""
    try:
        found = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SomError(f"cannot load scheme {reference}: {error}; is it on PYTHONPATH?") from None
    if not isinstance(found, type):
        raise SomError(f"scheme {reference} is not a class")
    return found


def _checked(name: str, table: dict[str, str], base: type[T]) -> type[T]:
    if name not in table and ":" not in name:
        raise SomError(f"unknown scheme {name!r}: choose from {', '.join(table)}, or give module:Class")
    found = load_class(table.get(name, name))
    if not issubclass(found, base) or inspect.isabstract(found):
        raise SomError(f"scheme {name} is not a complete subclass of {base.__name__}")
    return found
