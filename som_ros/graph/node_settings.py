"""The parameters that nodes have beside their stages' own, and those of the player."""

from __future__ import annotations

from pydantic import Field

from som_ros.core.settings import Settings

RESPAWN_DELAY = 0.5  # s for which launch waits before it starts a dead node again


class NodeSettings(Settings):
    site: str = Field(default="", description="the site file")
    reliable: bool = Field(default=False, description="subscribe to sensors reliably, not by best effort")
    lock_step: bool = Field(default=False, description="take time from the player, and send it receipts")


class PlayerSettings(Settings):
    bag: str = Field(default="", description="the rosbag2 folder to replay")
    site: str = Field(default="", description="a site file to use in place of the bag's own")
    rate: float = Field(default=1.0, ge=0, description="speed against real time; 0 is as fast as possible")
    loop: bool = Field(default=False, description="start again at the end")
    record: str = Field(default="", description="a new bag for all that the nodes send")
    lock_step: bool = Field(default=True, description="wait for every answer, so that nothing is lost")
    timeout: float = Field(default=60.0, gt=0, description="how long to wait for a node, in s")
