import re
from pathlib import Path

from som_ros.graph.graphs import RSU_INPUTS, VEHICLE_INPUTS
from som_ros.graph.node_settings import NodeSettings, PlayerSettings
from som_ros.graph.node_spec import STAGES
from som_ros.graph.schemes import BEAM_SCHEMES, CHANNEL_SCHEMES, TRUTH_SCHEMES
from som_ros.views.markers import VIEWS

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_the_python_examples_run():
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page("python"), re.DOTALL)), names)
    assert abs(names["taps"]).argmax() == round(2e9 * names["paths"].delays[0])


def test_every_topic_argument_and_scheme_is_documented():
    ports = [port for stage in STAGES.values() for port in (*stage.inputs, *stage.outputs)]
    ports += [view.topic for views in VIEWS.values() for view in views]
    names = [
        *STAGES,
        *ports,
        *RSU_INPUTS,
        *VEHICLE_INPUTS,
        *NodeSettings.model_fields,
        *PlayerSettings.model_fields,
    ]
    assert [name for name in names if f"`{name}`" not in page("nodes")] == []
    schemes = {*BEAM_SCHEMES, *TRUTH_SCHEMES, *CHANNEL_SCHEMES} - {"default"}
    assert [name for name in schemes if f"`{name}`" not in page("schemes")] == []


def test_links_and_code_references_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    targets = [
        path.parent / link for path in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", path.read_text())
    ]
    targets += [ROOT / "som_ros" / name for name in re.findall(r"`(\w+/\w+\.py)`", page("papers"))]
    assert [target for target in targets if not target.exists()] == []
