"""The registry of schemes: for each name, what runs it and what trains it. Only those in use are imported."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import Field

from som_ros.beam.scheme import BeamScheme
from som_ros.channel.scheme import ChannelScheme
from som_ros.core.errors import SomError
from som_ros.core.models import NetworkSettings, check_device
from som_ros.core.settings import Settings, read_yaml, validate
from som_ros.core.site import Site


class Kind(Enum):
    """The value tells what runs such a scheme. Baselines use the truth, so only `som eval` has them."""

    BEAM = "beam_predictor"
    TRUTH_BASELINE = "evaluate/baselines.py"
    RADIO_BASELINE = "evaluate/radio_baselines.py"
    CHANNEL = "channel_model"


class Entry(NamedTuple):
    kind: Kind
    code: str = ""  # module:Class, under som_ros
    trainer: str = ""  # module:function, under som_ros.learn, if it has a model to train


# The first of a kind is its default, and the first with a trainer is what `som train` makes by default.
SCHEMES = {
    "traced": Entry(Kind.BEAM, "beam.traced:Traced"),
    "mmff-geo": Entry(Kind.BEAM, "beam.mmff_geo:MmffGeo", "mmff_geo:train_mmff_geo"),
    "geometric": Entry(Kind.BEAM, "beam.geometric:Geometric"),
    "sweeps": Entry(Kind.BEAM, "beam.sweeps:Sweeps", "sweeps:train_sweeps"),
    "mmff": Entry(Kind.BEAM, "beam.paper.mmff:Mmff", "mmff:train_mmff"),
    "mmff-no-awln": Entry(Kind.BEAM, "beam.paper.mmff:MmffNoAwln", "mmff:train_mmff"),
    "i-pb": Entry(Kind.BEAM, "beam.paper.mmff:ImageOnly", "mmff:train_mmff"),
    "d-pb": Entry(Kind.BEAM, "beam.paper.mmff:DepthOnly", "mmff:train_mmff"),
    "c-pb": Entry(Kind.BEAM, "beam.paper.mmff:CsiOnly", "mmff:train_mmff"),
    "v-a-bp": Entry(Kind.BEAM, "beam.paper.mmff:BeamClassifier", "mmff:train_mmff"),
    "hold": Entry(Kind.TRUTH_BASELINE),
    "kf": Entry(Kind.TRUTH_BASELINE),
    "ekf": Entry(Kind.TRUTH_BASELINE),
    "dfrc": Entry(Kind.TRUTH_BASELINE),
    "dl-pb": Entry(Kind.TRUTH_BASELINE, trainer="dl_pb:train_dl_pb"),
    "stale-sweep": Entry(Kind.RADIO_BASELINE),
    "line-of-sight": Entry(Kind.RADIO_BASELINE),
    "position": Entry(Kind.RADIO_BASELINE),
    "mirrors-net": Entry(Kind.CHANNEL, "channel.learned:LearnedMirrors", "mirrors_net:train_mirrors_net"),
    "mirrors": Entry(Kind.CHANNEL, "channel.mirrors:Mirrors"),
    "paper": Entry(Kind.CHANNEL, "channel.paper.counts:Paper", "scatterer_mlp:train_counts"),
    "nearest": Entry(Kind.CHANNEL, "channel.paper.counts:Nearest", "scatterer_mlp:train_counts"),
    "random": Entry(Kind.CHANNEL, "channel.paper.counts:Random"),
    "zero": Entry(Kind.CHANNEL, "channel.paper.counts:Zero"),
    "tr37885": Entry(Kind.CHANNEL, "channel.paper.tr37885:Tr37885"),
}
DEFAULT = "default"
_LEARNED_BEAMS = "mmff-geo"  # The default's learned form, which a model selects.
_BASES: dict[Kind, type] = {Kind.BEAM: BeamScheme, Kind.CHANNEL: ChannelScheme}

S = TypeVar("S", BeamScheme, ChannelScheme)


def names_of(*kinds: Kind) -> tuple[str, ...]:
    return tuple(name for name, entry in SCHEMES.items() if entry.kind in kinds)


BASELINES = names_of(Kind.TRUTH_BASELINE, Kind.RADIO_BASELINE)


class SchemeSettings(NetworkSettings):
    """Of a stage that runs a scheme."""

    scheme: str = Field(default=DEFAULT, description="a scheme's name, or your own as module:Class")
    model: str = Field(default="", description="the scheme's model file, if not the bundled one")
    scheme_settings: str = Field(default="", description="a YAML file of your own scheme's settings")


def beam_scheme(name: str) -> type[BeamScheme]:
    return _class_of(name, Kind.BEAM)


def channel_scheme(name: str) -> type[ChannelScheme]:
    return _class_of(name, Kind.CHANNEL)


def build_scheme(make: Callable[..., S], site: Site, settings: SchemeSettings) -> S:
    """A scheme with a `settings_type` gets those too: from the `scheme_settings` file, or its defaults."""
    check_device(settings.device)
    model = Path(settings.model) if settings.model else None
    if (own := getattr(make, "settings_type", None)) is None:
        scheme = make(site, model)
    elif isinstance(own, type) and issubclass(own, Settings):
        file = settings.scheme_settings
        values = read_yaml(Path(file)) if file else None
        scheme = make(site, model, validate(own, {} if values is None else values, file or "scheme_settings"))
    else:
        raise SomError("a scheme's settings_type must be a subclass of som_ros.core.settings.Settings")
    if settings.device != "cpu":
        scheme.move_to(settings.device)
    return scheme


def node_for(name: str) -> str:
    """The node that runs a scheme other than `default`."""
    if ":" in name:
        for kind, base in _BASES.items():
            if issubclass(load_class(name), base):
                return kind.value
        raise SomError(f"scheme {name} is not a subclass of BeamScheme or ChannelScheme")
    if name in BASELINES:
        raise SomError(f"scheme {name} is a baseline that uses the truth, so only `som eval` runs it")
    return _entry(name, *Kind).kind.value


def meant_beam_scheme(name: str, model: object) -> str:
    """`default` takes no model, so with one it means the scheme that corrects it."""
    return _LEARNED_BEAMS if name == DEFAULT and model else name


def takes_surveys(name: str, model: object = None) -> bool:
    return beam_scheme(meant_beam_scheme(name, model)).survey is not BeamScheme.survey


def stands_for(name: str, other: str) -> bool:
    """Whether a name leaves in place a scheme that a model or a parameter file has chosen."""
    is_same = name == other or any({name, other} == {DEFAULT, names_of(kind)[0]} for kind in _BASES)
    return is_same or (name, other) == (DEFAULT, _LEARNED_BEAMS)


def load_class(reference: str) -> type:
    """Import `module:Class`."""
    try:
        found = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SomError(f"cannot load scheme {reference}: {error}; is it on PYTHONPATH?") from None
    if not isinstance(found, type):
        raise SomError(f"scheme {reference} is not a class")
    return found


def _entry(name: str, *kinds: Kind) -> Entry:
    names = names_of(*kinds)
    if name not in (DEFAULT, *names):
        raise SomError(
            f"unknown scheme {name!r}: choose from {DEFAULT}, {', '.join(names)}, or give module:Class"
        )
    return SCHEMES[names[0] if name == DEFAULT else name]


def _class_of(name: str, kind: Kind) -> type:
    found = load_class(name if ":" in name else f"som_ros.{_entry(name, kind).code}")
    if not issubclass(found, _BASES[kind]) or inspect.isabstract(found):
        raise SomError(f"scheme {name} is not a complete subclass of {_BASES[kind].__name__}")
    return found
