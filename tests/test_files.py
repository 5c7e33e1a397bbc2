"""Files as people save them give the clean table, or a message that names the cause."""

import csv

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from jaxglmm.design import build
from jaxglmm.design.tables.files import read_table, write_csv

CLEAN = "y,dose,site\n1,0.5,Zürich\n0,,None\n1,1250.25,Bern\n"
TABLE = pd.DataFrame({"y": [1, 0, 1], "dose": [0.5, None, 1250.25], "site": ["Zürich", "None", "Bern"]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def saved(folder, text, encoding="utf-8", name="data.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1250", "1.250"),
        CLEAN.replace("1250.25", '"1,250.25"'),
        "Dose study, 2024\n\n" + CLEAN,
        "Dose study,,\n,,\n" + CLEAN + ",,\n \n",
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , ").replace("Bern", '"Bern"'),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",?,"),
        CLEAN.replace("1250.25", "1\u00a0250.25").replace("Bern", "\u200bBern\u00a0").replace("ü", "u\u0308"),
        CLEAN.replace("0.5", "\uff10\uff0e\uff15").replace("dose", "dose\u200b"),
    ],
)
def test_text_variants(tmp_path, text):
    assert_frame_equal(read_table(saved(tmp_path, text)), TABLE)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_not_guessed(tmp_path, encoding):
    path = saved(tmp_path, CLEAN, encoding)
    with pytest.raises(ValueError, match="encoding"):
        read_table(path)
    assert_frame_equal(read_table(path, encoding=encoding), TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("y,x\n", "no rows"),
        (CLEAN + "1,2,5,Bern\n", "line 5 has 4 cells"),
        (CLEAN + '1,2,"Bern\n0,3,Bern\n', "quot"),
        (CLEAN + "Total,1250.75,\n", "'Total' row"),
        ("y,x,z\n,mg,cm\n" + "1,2,3\n" * 5, "'mg', 'cm' over numbers"),
        ("1,2\n3,4\n", "no row names"),
        ("y;x\n1;1,234\n0;5\n", "'1,234' in column 'x'"),
        ("y;x\n1;1.234\n0;5\n", "'1.234' in column 'x'"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(tmp_path, text))


def test_options_settle_doubts(tmp_path):
    path = saved(tmp_path, "a;b\n2020;region\n1,234;NA\n")
    table = read_table(path, decimal=",", header_row=2, missing=())
    assert table.to_dict("list") == {"2020": [1.234], "region": ["NA"]}
    assert read_table(path, decimal=".", header_row=2)["2020"].tolist() == [1234]


def test_identifiers_and_booleans(tmp_path):
    table = read_table(saved(tmp_path, "a,b,c\n01,9007199254740993,TRUE\n1,,false\n"))
    assert table.to_dict("list") == {"a": ["01", "1"], "b": [9007199254740993, None], "c": [True, False]}


def test_columns_kept_as_text(tmp_path):
    table = read_table(saved(tmp_path, "id,x\n007,007\n1.50,1.50\n"), text=["id"])
    assert table.to_dict("list") == {"id": ["007", "1.50"], "x": [7, 1.5]}


@pytest.mark.parametrize("usual", ["7", "-2.5", "1.250"])
@pytest.mark.parametrize(
    "odd", ["0x1F", "1e3", "+4", "07", "Infinity", "1e999", "3,5", "9" * 19, "NA", "2.75"]
)
def test_one_odd_cell_reads_alike_first_or_last(tmp_path, usual, odd):
    """The quick way with plain numbers is chosen from the top of a column."""

    def read(cells):
        text = "y\tx\n" + "".join(f"1\t{cell}\n" for cell in cells)
        return read_table(saved(tmp_path, text)).x

    cells = [usual] * 300 + [odd]
    pd.testing.assert_series_equal(read(cells), read(cells[::-1])[::-1], check_index=False)


def test_a_spoiled_cell_is_named(tmp_path):
    rows = "".join(f"{k % 2};{k},5\n" for k in range(20))
    with pytest.raises(ValueError, match="'see note' in row 20"):
        build("y ~ x", read_table(saved(tmp_path, f"y;x\n{rows}1;see note\n")))


def test_excel_and_parquet(tmp_path):
    TABLE.to_parquet(tmp_path / "data.parquet")
    assert_frame_equal(read_table(tmp_path / "data.parquet"), TABLE)
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="trial", index=False, startrow=2, startcol=1)
        book.sheets["trial"]["A1"] = "Dose study"
        TABLE[:1].to_excel(book, sheet_name="notes")
    assert_frame_equal(read_table(path, sheet="trial"), TABLE)
    with pytest.raises(ValueError, match="'trial', 'notes'"):
        read_table(path)


def test_a_sheet_of_notes_is_passed_over_and_an_error_cell_is_named(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Read me", "Doses are in mg"]).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame({"y": [0, 1] * 6, "x": [*range(10), "#N/A", "#DIV/0!"]}).to_excel(book, index=False)
    with pytest.raises(ValueError, match=r"except for '#DIV/0!' in row 11\."):
        build("y ~ x", read_table(path))


def test_formulas_without_stored_values_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["y", "x", "twice", "mixed", "blank"])
    for row in range(2, 8):
        book.active.append(
            [row % 2, row, f"=B{row}*2", "=1+1" if row == 4 else row**2, row if row > 2 else None]
        )
    book.active["E2"].number_format = "0.0"
    book.save(tmp_path / "data.xlsx")
    with pytest.warns(UserWarning, match="'C2', 'C3', 'C4', 'D4'"):
        table = read_table(tmp_path / "data.xlsx")
    assert build("y ~ x + blank", table).rows.tolist() == [1, 2, 3, 4, 5]
    for term, cell in [("twice", "C2"), ("mixed", "D4"), ("factor(mixed)", "D4"), ("(1 | twice)", "C2")]:
        with pytest.raises(ValueError, match=f"without stored values, in cells '{cell}'"):
            build(f"y ~ {term}", table)


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx", "data.parquet"])
def test_a_repeated_name_blocks_only_the_models_that_use_it(tmp_path, name):
    columns = {"y": [0, 1, 1, 0], "note": list("abcd"), "x": [1.5, 2, 3, 4], "again": [5, 6, 7, 8]}
    names = ["y", "note", "x", "note"]
    written = pd.DataFrame(columns).set_axis(names, axis=1)
    written.to_csv(tmp_path / "data.csv", index=False)
    written.to_excel(tmp_path / "data.xlsx", index=False)
    pq.write_table(pa.table(columns).rename_columns(names), tmp_path / "data.parquet")
    table = read_table(tmp_path / name)
    assert_frame_equal(table, written)
    for formula in ["y ~ x", "y ~ . - note"]:
        assert build(formula, table).X[:, 1].tolist() == columns["x"]
    for formula in ["y ~ note", "y ~ ."]:
        with pytest.raises(ValueError, match="several columns named 'note'"):
            build(formula, table)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.xls"])
def test_wrong_or_absent_files(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)
    with pytest.raises(ValueError, match=name):
        read_table(saved(tmp_path, CLEAN, name=name))


def test_written_text_is_never_a_formula(tmp_path):
    columns = {"=name": ["=1+1", "plain"], "level": pd.Categorical(["-a", " +b"]), "value": [-1.5, 2.0]}
    write_csv(pd.DataFrame(columns, pd.Index(["@x", "z"], name="term")), tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["term", "'=name", "level", "value"],
        ["'@x", "'=1+1", "'-a", "-1.5"],
        ["z", "plain", "' +b", "2.0"],
    ]
    write_csv(TABLE, tmp_path / "out.csv")
    assert_frame_equal(read_table(tmp_path / "out.csv"), TABLE)
