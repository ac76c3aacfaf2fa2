"""Delimited text as people save it gives the clean result, or says what is wrong and where."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg
from bayesgenes.io import delimited, table

CLEAN = "gene,S1,S2,S3\nA,1.5,2,-3.25\nB,1234.5,5,6\nC,7,0.125,9\n"
VALUES = {"S1": [1.5, 1234.5, 7], "S2": [2, 5, 0.125], "S3": [-3.25, 6, 9]}
SHEET = "sample,class\nS1,a\nS2,b\nS3,a\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\nB", "\n\n  \n,,,\nB") + ",,,\n\n",
    "title": "Expression of three genes\n\n" + CLEAN,
    "padded title": "Study 7,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "title with commas": "Study 7, batch 2, final\n" + CLEAN,
    "comments": '# made by "hand\n# a, b, c, d\n' + CLEAN + "# the end\n",
    "commented header": "# note\n#" + CLEAN,
    "comment over a commented header": "#a,1,2,3\n#tag" + CLEAN.removeprefix("gene"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "group names": ",tumour,tumour,normal\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "everything at once": "\ufeffTitle;;;\r\n# note\r\n\r\n" + GERMAN.replace("\n", "\r\n"),
    "empty first cell": CLEAN.removeprefix("gene"),
    "header one short": CLEAN.removeprefix("gene,"),
    "write.table": '# a note\n"S1" "S2" "S3"\n"A" 1.5 2 -3.25\n"B" 1234.5 5 6\n"C" 7 0.125 9\n',
    "row numbers": ",gene,S1,S2,S3\n1,A,1.5,2,-3.25\n2,B,1234.5,5,6\n3,C,7,0.125,9\n",
    "ids last": "S1,S2,S3,gene\n1.5,2,-3.25,A\n1234.5,5,6,B\n7,0.125,9,C\n",
    "spaces before quotes": 'S1,S2,S3,gene\n1.5,2,-3.25,A\n1234.5,5,6, "B"\n7,0.125,9,C\n',
    "plus signs": CLEAN.replace(",2,", ",+2,"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below": CLEAN.replace("\n", ",\n").replace("S3,", "S3"),
    "typographic minus": CLEAN.replace("-", "−"),
    "totals": CLEAN + "Total,1243,7.125,11.75\n",
    "samples in rows": "id,A,B,C\nS1,1.5,1234.5,7\nS2,2,5,0.125\nS3,-3.25,6,9\n",
}


@pytest.fixture(autouse=True, params=[0, 10**9], ids=["large", "small"])
def _either_tokeniser(request, monkeypatch):
    monkeypatch.setattr(delimited, "_BYTES_PER_COLUMN", request.param)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_as_the_clean_file(write, text):
    data = bg.read(write(text), write(SHEET, "sheet.csv"), "class")
    assert data.X.T.to_dict("list") == VALUES
    assert list(data.X.columns) == ["A", "B", "C"]
    assert data.y.to_dict() == {"S1": "a", "S2": "b", "S3": "a"}


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_whole_and_cut_off(tmp_path, suffix, module):
    path, packed = tmp_path / f"values.csv.{suffix}", module.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert bg.read(path).X.T.to_dict("list") == VALUES
    path.write_bytes(packed[:-12])
    with pytest.raises(ValueError, match=rf"values.csv.{suffix} is cut off or damaged after line"):
        bg.read(path)


@pytest.mark.parametrize("cell", ["NA", "NaN", "null", "#N/A", "", " NA "])
def test_missing_values(write, cell):
    X = bg.read(write(f"gene,S1,S2\nA,{cell},2\nB,3,{cell}\n")).X
    np.testing.assert_array_equal(X, [[np.nan, 3], [2, np.nan]])


def test_own_marks_for_missing(write):
    X = bg.read(write("gene,S1,S2\nA,?,2\nB,3,-999\n"), missing=["?", "-999"]).X
    np.testing.assert_array_equal(X, [[np.nan, 3], [2, np.nan]])


def test_every_digit_is_kept(tmp_path):
    X = bg.simulate(6, 50).X
    X.T.to_csv(tmp_path / "values.csv")
    pd.testing.assert_frame_equal(bg.read(tmp_path / "values.csv").X, X, check_exact=True)


REFUSED = {
    "text": (CLEAN.replace(",5,", ",high,"), "line 3, column 'S2': 'high' is not a number"),
    "spreadsheet error": (CLEAN.replace(",9", ",#DIV/0!"), "line 4, column 'S3': '#DIV/0!'"),
    "short row": (CLEAN.replace(",5,6", ",5"), r"line 3 \('B'\): found 3 cells.*header has 4"),
    "cut-off last row": (CLEAN[:-9], r"line 4 \('C'\): found 2 cells"),
    "long row": (CLEAN.replace(",5,6", ",5,6,7"), r"line 3 \('B'\): found 5 cells"),
    "repeated sample": (CLEAN.replace("S3", "S1"), "'S1' more than once, at column 2 and column 4"),
    "unnamed sample": (CLEAN.replace("S2", ""), "column 3: a sample has no id"),
    "points": ("gene;S1;S2\nA;1.234;12\nB;7;2.500\n", "line 2, column 'S1': '1.234' is ambiguous"),
    "commas": ("gene\tS1\tS2\nA\t12\t1,234\n", "line 2, column 'S2': '1,234' is ambiguous"),
    "point among commas": (GERMAN.replace(";5;", ";1.234;"), "'1.234' is ambiguous"),
    "both marks": (GERMAN.replace("0,125", "0.125"), "'1,5' has ',' as its decimal mark"),
    "open quote": (CLEAN.replace("A", '"A').replace("C", 'C"'), "line 2: a quotation mark"),
    "no header": (CLEAN.split("\n", 1)[1], "seems to have no header"),
    "header only": ("gene,S1,S2\n", "no rows of data"),
    "one column": ("gene\nA\nB\n", "no columns of values"),
    "empty": ("\n\n", "values.csv is empty"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_errors_name_the_place(write, text, message):
    with pytest.raises(ValueError, match=message):
        bg.read(write(text))


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.234), (",", 1234)])
def test_the_option_settles_an_ambiguous_mark(write, decimal, value):
    assert bg.read(write("gene;S1\nA;1.234\n"), decimal=decimal).X.iloc[0, 0] == value


def test_encoding_is_given_not_guessed(write):
    path = write(CLEAN.replace("A", "µ"), encoding="cp1252")
    with pytest.raises(ValueError, match=r"not utf-8 text.*encoding="):
        bg.read(path)
    assert bg.read(path, encoding="cp1252").X.columns[0] == "µ"


def test_separator_and_lines_can_be_given(write):
    path = write("a:b:c:d\n" + CLEAN.replace(",", ":"))
    assert bg.read(path, separator=":", skip_lines=1).X.T.to_dict("list") == VALUES


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize("ending", ["", "\n# the end\n"])
def test_a_table_of_many_parts_under_many_titles(write, monkeypatch, turn, ending):
    monkeypatch.setattr(table, "_CELLS_PER_PART", 2500)
    X = bg.simulate(30, 600).X
    X = X.mask(X > 2)
    text = "A title\n" * 12 + (X.T if turn else X).to_csv(na_rep="NA", quoting=2) + ending
    data = bg.read(write(text), known_genes=X.columns[:7], metadata=X.columns[7])
    pd.testing.assert_frame_equal(data.X, X.drop(columns=X.columns[7]), check_exact=True)


def test_numbers_that_are_names_keep_their_spelling(write):
    text = "sample,patient,day,A,class\n01,007,2024-01-02,1.50,1.0\n02,7,2024-01-03,2,true\n"
    data = bg.read(write(text), label="class", group="patient")
    assert (data.y.to_dict(), list(data.groups)) == ({"01": "1.0", "02": "true"}, ["007", "7"])
    assert list(data.X) == ["A"]


def test_a_quoted_cell_may_hold_separators_and_line_breaks(write):
    data = bg.read(write('gene,about,S1\nA,"x, y\nz",1\nB,"5\' ""end""",2\n'))
    assert data.genes["about"].tolist() == ["x, y z", '5\' "end"']


def test_bad_arguments(write, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.csv.*samples"):
        bg.read(write(CLEAN), tmp_path / "nothing.csv")
    with pytest.raises(ValueError, match="is a folder"):
        bg.read(tmp_path)
    with pytest.raises(TypeError, match="path or a DataFrame"):
        bg.read(np.ones((2, 2)))
    for option in ("samples_in", "decimal", "separator", "encoding", "layer", "worksheet"):
        with pytest.raises(ValueError, match=option):
            bg.read(write(CLEAN), **{option: "wrong"})


def test_values_can_be_changed_and_totals_describe_the_samples(write):
    data = bg.read(write(SAME["totals"]))
    assert data.samples["Total"].tolist() == [1243, 7.125, 11.75]
    X = bg.read(write(CLEAN)).X
    X.iloc[0, 0] = 0
    assert X["A"].tolist() == [0, 2, -3.25]


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("7", "0,25", 0.25),
        ("7", "1.234", "ambiguous"),
        ("7", "1,234", "ambiguous"),
        ("0,5", "1,234", 1.234),
        ("0,5", "1.234,5", 1234.5),
        ("0,5", "0.25", "decimal mark"),
        ("0.5", "1.234", 1.234),
    ],
)
def test_the_first_rows_do_not_settle_a_later_decimal_mark(write, usual, last, expected):
    path = write("gene;S1;S2\n" + "".join(f"G{i};{usual};3\n" for i in range(150)) + f"Z;{last};3")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            bg.read(path)
    else:
        assert bg.read(path).X.loc["S1", "Z"] == expected


@pytest.mark.parametrize("row", range(8))
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["first", "last"])
def test_a_quoted_line_break_wherever_the_file_is_divided(write, row, order):
    ids = [f"G{i}" if i != row else '"long name\nwith a break"' for i in range(8)]
    rows = [["gene", "S1", "S2"], *([id_, f"{i}.5", "2.5"] for i, id_ in enumerate(ids))]
    X = bg.read(write("".join(",".join(cells[order]) + "\n" for cells in rows))).X
    assert list(X) == [id_.strip('"').replace("\n", " ") for id_ in ids]
    assert X.loc["S1"].tolist() == [i + 0.5 for i in range(8)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_are_divided_only_at_line_ends(tmp_path, encoding):
    (path := tmp_path / "values.csv").write_bytes(CLEAN.replace("B", "É").encode(encoding))
    X = bg.read(path, encoding=encoding).X
    assert (list(X), X.T.to_dict("list")) == (["A", "É", "C"], VALUES)


def test_counts_in_the_first_column_are_not_ids(write):
    X = bg.read(write("S1,S2,gene\n12,5,A\n0,7,B\n31,9,C\n")).X
    assert X.to_dict("list") == {"A": [12, 5], "B": [0, 7], "C": [31, 9]}


@pytest.mark.parametrize("header", ["X,X1,X2", "V1,V2,V3"])
def test_ids_under_a_name_like_the_samples_stay_the_ids(write, header):
    X = bg.read(write(f"{header},gene_name\nG1,12,5,A\nG2,0,7,B\n"), samples_in="columns").X
    assert X.to_dict("list") == {"G1 (A)": [12, 5], "G2 (B)": [0, 7]}


@pytest.mark.parametrize("label", ["class ", "my\xa0class", 2020])
def test_a_label_is_found_by_the_name_that_it_has_in_the_file(write, label):
    text = f"id,{label},A,B\n" + "".join(f"s{i},{'ab'[i % 2]},{i}.5,2.5\n" for i in range(4))
    assert bg.read(write(text), label=label).y.tolist() == list("abab")


def test_quoted_ids_may_hold_anything(write):
    text = 'gene,S1,S2\n"A",1,2\n"B,b",3,4\n"C""c",5,6\n"#D",7,8\n"E e",9,0\n'
    assert list(bg.read(write(text)).X) == ["A", "B,b", 'C"c', "#D", "E e"]


def test_counts_with_points_between_thousands_are_not_taken_for_decimals(tmp_path):
    counts = np.random.default_rng(0).lognormal(5, 2, (40, 4)).clip(max=9e5).astype(int)
    rows = [f"G{g}\t" + "\t".join(f"{n:,}" for n in row) for g, row in enumerate(counts)]
    path = tmp_path / "counts.tsv"
    path.write_text("gene\ta\tb\tc\td\n" + "\n".join(rows).replace(",", "."))
    with pytest.raises(ValueError, match="may separate thousands"):
        bg.read(path)
    np.testing.assert_array_equal(bg.read(path, decimal=",").X, counts.T)


def test_a_panel_of_whole_numbers_and_tenths_is_not_taken_for_counts(write):
    rows = "".join(f"p{i},{150 + 20 * i},{140 + 9 * i},12.{i}\n" for i in range(9))
    X = bg.read(write("id,platelets,cholesterol,hb\n" + rows), samples_in="rows").X
    assert X.loc["p1"].tolist() == [170, 149, 12.1]


def test_a_lost_decimal_point_among_logarithms_is_just_a_value(tmp_path):
    path = tmp_path / "logs.tsv"
    rows = "".join(f"G{g}\t7.125\t{8 + g / 8}\t6.501\n" for g in range(9))
    path.write_text("gene\ta\tb\tc\n" + rows + "G9\t712\t8.5\t6.25\n")
    assert bg.read(path).X.loc["a", "G9"] == 712
