import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_ROW
from som_ros.core.tables import Table
from som_ros.importers import text
from som_ros.importers.summary import Summary

SEEDED = settings(max_examples=200, derandomize=True, database=None, deadline=None)


@SEEDED
@given(
    st.lists(st.lists(st.text('aé1 ,;\t"\n#', max_size=6), min_size=2, max_size=2), max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "A title, with; every\tdelimiter\r\n", '# a comment,"open\r\n\r\n']),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, delimiter, title, quoting):
    rows = [[str(number), *cells] for number, cells in enumerate(rows)]
    with (path := tmp_path_factory.getbasetemp() / "table.csv").open(
        "w", encoding="utf-8-sig", newline=""
    ) as file:
        file.write(title)
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["ID", "a", "b"], *rows])
    found = [list(row.cells.values()) for row in Table(path, "id").rows(optional=("a", "b"))]
    assert found == [[cell.strip() for cell in row] for row in rows]


@SEEDED
@given(
    st.lists(
        st.sampled_from([b"id", b"a", b"1", b",", b";", b'"', b"\n", b"\r", b"\0", b"\xff", b"#"]),
        max_size=20,
    )
)
def test_any_bytes_give_rows_or_an_error_that_names_the_file(tmp_path_factory, parts):
    (path := tmp_path_factory.getbasetemp() / "junk.csv").write_bytes(b"id,a\n" + b"".join(parts))
    try:
        assert all(list(row.cells) == ["id", "a"] and row.cells["a"] for row in Table(path, "id").rows())
    except SomError as error:
        assert str(path) in str(error)


def test_a_rows_place_counts_the_lines_inside_cells(tmp_path):
    (tmp_path / "a.csv").write_text('id,note\n1,"two\nlines"\n\n2,x\n')
    assert [row.place[-6:] for row in Table(tmp_path / "a.csv", "id").rows()] == ["line 2", "line 5"]


@pytest.mark.parametrize("rows", ["1," + "9," * MAX_ROW, '1,"' + "9\n" * MAX_ROW], ids=["line", "quote"])
def test_a_row_past_the_limit_is_refused(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"id,a\n{rows}")
    with pytest.raises(SomError, match=f"line 2.*limit of {MAX_ROW}"):
        list(Table(tmp_path / "a.csv", "id").rows())


@pytest.mark.parametrize("end", ["2,1.2", '2,1.25,"[3,', "2\0\0\0"])
def test_only_a_logs_last_row_may_be_cut(tmp_path, end):
    (path := tmp_path / "a.csv").write_text(f"id,a,b\n1,0.5,x\n{end}")
    rows = text.Table(path, "id", summary := Summary()).rows(optional=("b",))
    assert ([row.cells["id"] for row in rows], "1 last lines" in str(summary)) == (["1"], True)


def test_a_stray_quote_does_not_swallow_the_rest_of_a_log(tmp_path):
    (path := tmp_path / "a.csv").write_text('id,a\n1,"x\n2,y\n3,z\n')
    with pytest.raises(SomError, match=r"line 2 .*quote"):
        list(text.Table(path, "id", Summary()).rows())
