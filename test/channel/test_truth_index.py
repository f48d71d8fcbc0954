"""Which traced snapshot an answer is held to."""

from types import SimpleNamespace

from som_ros.channel.truth import TruthIndex

MS = 1_000_000


def test_a_links_own_period_decides_how_near_its_truth_must_be():
    traced = {"slow": (0, 100), "staggered": (1, 101), "fast": (0, 10, 50)}
    index = TruthIndex(
        SimpleNamespace(tx_id="a", rx_id=name, stamp_ns=time * MS)
        for name, times in traced.items()
        for time in times
    )
    assert index.find("a", "slow", 110 * MS).stamp_ns == 100 * MS
    assert index.find("fast", "a", 13 * MS).stamp_ns == 10 * MS
    assert index.find("a", "fast", 30 * MS) is None
