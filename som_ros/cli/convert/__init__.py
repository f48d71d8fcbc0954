"""`som convert`, with one file for each kind of source."""

from typer import Typer

from som_ros.cli.convert import airsim, clouds, dair_v2x, deepsense, insite, rosbag, synthsom, viwi

app = Typer(help="Turn other recordings into a bag.")
app.command()(airsim.airsim)
app.command()(clouds.clouds)
app.command("dair-v2x")(dair_v2x.dair_v2x)
app.command()(deepsense.deepsense)
app.command()(insite.insite)
app.command()(rosbag.rosbag)
app.command()(synthsom.synthsom)
app.command()(viwi.viwi)
