import pytest

from som_ros.core.errors import SomError
from som_ros.core.settings import read_yaml


def doubling(first, form):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.format(n)}\n" for n in range(60))


REFUSED = {
    "large": ("a: 1\n" * 60_000, "larger than the limit"),
    "aliases": (doubling("x", "[*a{0}, *a{0}]"), "aliases expand"),
    "merges": (doubling("{x: 1}", "{{<<: [*a{0}, *a{0}]}}"), "aliases expand"),
    "long text": (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 100}]", "aliases expand"),
    "loop": ("a: &a [*a]", "contains itself"),
    "deep": ("- " * 5000, "too deeply"),
    "brackets": ("[" * 60 + "]" * 60, "too deeply"),
    "values": (f"[{'1,' * 20_000}]", "more values"),
    "pasted": ("a:\xa01\nb: 2", "no-break spaces"),
    "date": ("name: 2024-13-01", "month"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, kind):
    text, cause = REFUSED[kind]
    (path := tmp_path / "site.yaml").write_text(text, "utf-8")
    with pytest.raises(SomError, match=f"site.yaml.*{cause}"):
        read_yaml(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ordinary_aliases_are_followed(tmp_path, encoding):
    (path := tmp_path / "site.yaml").write_text("a: &car {x: 28e9, y: no}\nb: {<<: *car, y: 010}", encoding)
    assert read_yaml(path) == {"a": {"x": 28e9, "y": "no"}, "b": {"x": 28e9, "y": 10}}
