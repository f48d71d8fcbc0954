import re
from pathlib import Path

from som_ros.graph.graphs import RSU_INPUTS, VEHICLE_INPUTS
from som_ros.graph.node_settings import NodeSettings, PlayerSettings
from som_ros.graph.node_spec import STAGES
from som_ros.graph.schemes import Kind, names_of
from som_ros.views.markers import VIEWS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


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
    schemes = set(names_of(Kind.BEAM, Kind.TRUTH_BASELINE, Kind.CHANNEL))
    assert [name for name in schemes if f"`{name}`" not in page("schemes")] == []


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def links(path):
    """Each link within the repository, as its file and its anchor."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(path))
    return [((path.parent / name).resolve() if name else path, anchor) for name, anchor in found]


def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_and_their_anchors_lead_somewhere():
    broken = [
        (path.name, target.name, anchor)
        for path in PAGES
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert [path.name for path in ROOT.glob("docs/*.md") if path.resolve() not in listed] == []


def test_the_papers_code_references_lead_somewhere():
    names = re.findall(r"`((?:\w+/)+\w+\.py)`", page("papers"))
    assert names
    assert [name for name in names if not (ROOT / "som_ros" / name).exists()] == []


def test_the_pages_that_the_code_names_exist():
    patterns = "som_ros/**/*.py", "benchmarks/*.py", "examples/*.py", "config/*", "msg/*"
    text = "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    names = set(re.findall(r"docs/\w+\.md", text))
    assert names
    assert [name for name in names if not (ROOT / name).exists()] == []
