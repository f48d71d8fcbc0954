"""Where each installed executable starts. It imports the rest late, to name a missing package in one line."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from som_ros.core.errors import SomError
from som_ros.graph.arguments import COMMON, Network


def main(name: str, arguments: Sequence[str]) -> int:
    """`name` is a node's, or `plan`. `arguments` are those after the program's own name."""
    try:
        with suppress(KeyboardInterrupt):
            if name == "plan":
                from som_ros.nodes.plan import print_plan

                print_plan(*arguments)
            else:
                _run_node(name, arguments)
    except SomError as error:
        return _fail(name, str(error))
    except ImportError as error:
        return _fail(
            name,
            f"{sys.executable} lacks {error.name or 'a package'}, or has it too old ({error}): "
            "activate the virtual environment in which pip installed som_ros, and see `som doctor`",
        )
    return 0


def _run_node(name: str, arguments: Sequence[str]) -> None:
    # No ROS parameter, as a node has its sockets before it can read one.
    parser, (default, text) = ArgumentParser(name, allow_abbrev=False), COMMON["network"]
    parser.add_argument("--network", choices=[each.value for each in Network], default=default, help=text)
    parser.add_argument("--announce", action="store_true", help="say how far the node has loaded")
    started = time.monotonic()
    options, for_ros = parser.parse_known_args(arguments)

    def announce(state: str) -> None:
        if options.announce:
            print(f"{name}: {state}, after {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)

    from som_ros.nodes.network import check_network

    check_network(network := Network(options.network))
    from som_ros.graph.warm_up import warm_up
    from som_ros.nodes.process import ros, spin
    from som_ros.nodes.shared_memory import tidy_segments
    from som_ros.nodes.stage_node import StageNode

    announce("loading its kernels")
    warm_up([name])  # Before ROS takes the signals, so that Ctrl-C ends a long compilation.
    with ros([name, *for_ros], network) as check:
        if name == "player":
            from som_ros.nodes.player import Player  # It alone needs rosbags.

            run: Callable[[], None] = Player(check).play
        else:
            run = partial(spin, [[StageNode(name, network)]], check)
        announce("running")
        with tidy_segments():
            run()


def _fail(name: str, message: str) -> int:
    print(f"{name}:", *message.split(), file=sys.stderr)
    return 1
