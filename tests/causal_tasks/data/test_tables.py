import numpy as np
import openpyxl
import pandas as pd
import pytest

from causal_tasks import InputError, discover
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.loading.tables import TableOptions, read_dataset

CLEAN = pd.DataFrame(np.random.default_rng(0).normal(0, 2000, (30, 3)).round(2), columns=["âge", "no", "x y"])
CSV = CLEAN.to_csv(index=False)
HEADER, *ROWS = CSV.splitlines()


def read(tmp_path, content, types=None, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset(path, TableOptions(**options), types or {})


def grouped(thousands, decimal):
    return CLEAN.map(lambda value: f"{value:,.2f}".translate({ord(","): thousands, ord("."): decimal}))


SAVED_AS = {
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16 tabs": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-le"),
    "windows-1252": CSV.encode("cp1252"),
    "decomposed accents": CSV.replace("â", "a\u0302"),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands commas": grouped(",", ".").to_csv(index=False),
    "thousands points": grouped(".", ",").to_csv(index=False, sep=";"),
    "thousands spaces": grouped("\xa0", ",").to_csv(index=False, sep=";").replace("-", "−"),
    "sep line": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "titles": "Study 7,,\nExported today\n\n" + CSV,
    "comments": "# one, two, three\n" + CSV,
    "empty rows and a note": "\n".join(["", HEADER, ",,", *ROWS, "", "Source: our lab", ""]),
    "empty columns": "\n".join(f",{line},," for line in (HEADER, *ROWS)),
    "stray spaces": CSV.replace(",", " , ").replace("x y", "x  y"),
    "pandas index": CLEAN.to_csv(),
    "pandas index read and saved again": CLEAN.rename_axis("Unnamed: 0").to_csv(),
    "r row names": "\n".join([HEADER, *(f'"{i + 1}",{row}' for i, row in enumerate(ROWS))]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_as_people_save_it_equals_the_clean_one(tmp_path, way):
    pd.testing.assert_frame_equal(read(tmp_path, SAVED_AS[way]).to_frame(), CLEAN, check_exact=True)


def test_workbooks_and_parquet(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_excel(tmp_path / "t.xlsx", startrow=2, sheet_name="Data")
    for name in ("t.parquet", "t.xlsx"):
        pd.testing.assert_frame_equal(read_dataset(tmp_path / name, TableOptions(), {}).to_frame(), CLEAN)
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    book.create_sheet("More").append(["a", "b"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="sheets 'Data', 'More'"):
        read_dataset(tmp_path / "t.xlsx", TableOptions(), {})
    assert read_dataset(tmp_path / "t.xlsx", TableOptions(sheet="Data"), {}).rows == 30


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_an_ambiguous_mark_is_refused_until_the_user_says(tmp_path, mark, other):
    text = "a;b\n1,234;5\n2,500;3\n987;9\n3,000;1\n".replace(",", mark)
    with pytest.raises(InputError, match=r"line 2: '1.234' in column 'a' may have decimals or thousands"):
        read(tmp_path, text)
    assert [read(tmp_path, text, decimal=each).values[0, 0] for each in (mark, other)] == [1.234, 1234]


def with_column(values):
    return CLEAN.assign(extra=values).to_csv(index=False)


FAULTS = {
    "is empty": "",
    "header but no rows": HEADER,
    "expected column names": "\n".join(ROWS),
    "line 3: 4 cells": "\n".join([HEADER, ROWS[0], ROWS[1] + ",5", *ROWS[2:]]),
    "line 2: cannot be split": "\n".join([HEADER, '"' + ROWS[0], *ROWS[1:]]),
    "line 4: '<5' in column 'extra'": with_column([1, 2, "<5", *range(27)]),
    "'extra' lacks 1 of its 30 values, first in line 3": with_column([0.5, "NA", *range(28)]),
    "'extra' is constant": with_column(0.1),
    "'extra' looks like an ID": with_column(range(101, 131)),
    "'extra' has a different text in every row": with_column([f"P{i}" for i in range(30)]),
    "'extra' holds dates": with_column(pd.date_range("2020-01-01", periods=30)),
    "'extra' holds inf": with_column([np.inf, *np.arange(29) / 7]),
    "Two columns are named 'no'": CSV.replace("âge", "no"),
    "Column 2 has values but no name": CSV.replace(",no,", ",,"),
    "4 rows are too few for 3 columns": "\n".join([HEADER, *ROWS[:4]]),
    "holds the totals": CSV + ",".join(map(str, CLEAN.sum().round(2))),
    "from 2 to 2,000 columns, got 2,001": ",".join(f"c{i}" for i in range(2001)),
    "Name its `encoding`": CSV.replace("âge", "šťastný").encode("cp1250"),
    "not text": b"\x89PNG\0\0\1\2\3\4\5\6\7\x81",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_place(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, FAULTS[message])


def test_gaps_are_dropped_or_filled_on_request(tmp_path):
    text = CLEAN.assign(dose=[None, *np.arange(29.0) ** 2], site=["a", "b", None, *"a" * 27]).to_csv(index=False)
    assert read(tmp_path, text, missing="drop").rows == 28
    filled = read(tmp_path, text, missing="impute").to_frame()
    assert filled.notna().all(axis=None)
    assert filled.dose[1:].tolist() == (np.arange(29.0) ** 2).tolist()


def test_categories_are_not_taken_for_comments_notes_or_gaps(tmp_path):
    words = np.random.default_rng(0).choice(["few", "many"], (30, 3))
    text = pd.DataFrame(words, columns=["# of visits", "pets", "cars"]).to_csv(index=False)
    for content in (text, f"# one, two, three\n{text.replace('# of', 'No. of')}Source: our lab,,\n"):
        assert (read(tmp_path, content).rows, read(tmp_path, content).names[0][-9:]) == (30, "of visits")
    for last in ("few,,", "some,,"):
        with pytest.raises(InputError, match="'pets' lacks 1 of its 31 values, first in line 32"):
            read(tmp_path, text + last)
    assert read(tmp_path, with_column(["pos", "-"] * 15), {"extra": "categorical"}).levels == {"extra": ("-", "pos")}
    assert read(tmp_path, with_column(["+", "-"] * 15)).levels == {"extra": ("+", "-")}
    assert read(tmp_path, with_column(["-", *np.arange(29.0) ** 2]), missing="drop").rows == 29


def test_columns_can_be_excluded_or_typed(tmp_path):
    assert read(tmp_path, with_column([1, "x", *range(28)]), exclude=["Extra "]).names == tuple(CLEAN)
    assert "extra" in read(tmp_path, with_column(range(30)), {"extra": "continuous"}).names
    assert read(tmp_path, with_column([1, 2, 3] * 10), {"extra": "categorical"}).levels == {"extra": ("1", "2", "3")}
    with pytest.raises(InputError, match="Did you mean 'extra'"):
        read(tmp_path, with_column(1), exclude=["extr"])


def test_a_frame_gets_the_same_checks_and_is_left_untouched():
    frame = CLEAN.copy()
    discover(frame)
    pd.testing.assert_frame_equal(frame, CLEAN)
    messy = CLEAN.assign(site=["a", "b"] * 15, dose=[None, *range(29)])
    assert len(discover(messy, exclude="site", missing="drop", types={"dose": "continuous"}).graph.nodes) == 4
    with pytest.raises(InputError, match="'site' holds categories"):
        discover(CLEAN.assign(site=["a", "b"] * 15), "notears")
    with pytest.raises(InputError, match="'no' lacks"):
        discover(CLEAN.assign(no=CLEAN["no"].where(CLEAN["no"] > 0)))


def grouped_rows():
    rng = np.random.default_rng(0)
    group = pd.Series(rng.choice(list("pqr"), 300), name="g")
    return group, pd.DataFrame({"y": 2 * (group == "p") + rng.normal(size=300)})


@pytest.mark.parametrize("kind", [bool, int, "category", str])
def test_a_full_set_of_dummies_is_found_whatever_their_type(kind):
    group, frame = grouped_rows()
    dummies = pd.get_dummies(group).astype(kind)
    assert build_dataset(frame.join(dummies)).determined == (("r", ["p", "q"], True),)
    assert build_dataset(frame.join(dummies), exclude=["r"]).determined == ()


@pytest.mark.parametrize("recoded", [("z", "y", "x"), ("in", "in", "out"), (0.5, 7.0, 2.0)])
def test_a_column_that_a_categorical_one_determines_is_found(recoded):
    group, frame = grouped_rows()
    frame = frame.assign(g=group, h=group.map(dict(zip("pqr", recoded, strict=True))))
    assert build_dataset(frame).determined == (("h", ["g"], True),)


def test_bands_of_a_number_and_either_of_two_rare_events_are_told_of(caplog):
    _, frame = grouped_rows()
    build_dataset(frame.assign(a=frame.index < 6, b=frame.index > 290, c=frame.index % 2 == 0))
    assert not caplog.text
    build_dataset(frame.assign(high=frame.y > 1))
    build_dataset(frame.assign(a=frame.index < 6, b=frame.index > 290).eval("either = a | b"))
    assert "'high' is determined by 'y'" in caplog.text
    assert "'either' is determined by 'a', 'b'" in caplog.text


def test_a_loaded_table_shares_no_memory_with_the_users_frame():
    frame = pd.DataFrame(np.asfortranarray(np.random.default_rng(0).normal(size=(30, 3))), columns=list("abc"))
    dataset = build_dataset(frame)
    assert np.array_equal(dataset.values, frame.to_numpy())
    assert not np.shares_memory(dataset.values, frame.to_numpy())
