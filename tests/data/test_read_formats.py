"""Each format other than plain delimited text."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesgenes as bg

GCT = "#1.2\t\t\t\n2\t3\t\t\nName\tDescription\tS 1\tS2\tS3\nA\tna\t1\t2\t3\nB\tb\t4\t\t6\n"
VALUES = [[1, 4], [2, np.nan], [3, 6]]
X = pd.DataFrame(VALUES, ["001", "002", "003"], ["A", "NA"], dtype=float)
SHEET = pd.DataFrame({"sample": ["003", "001", "002"], "class": [2, 1, 1]})
SERIES = (
    '!Series_title\t"A study"\n\n!Sample_title\t"one"\t"two"\t"three"\n'
    '!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"\n'
    '!Sample_characteristics_ch1\t"type: Basal"\t"age: 40"\t"type: Her2"\n'
    '!Sample_characteristics_ch1\t"age: 58"\t"type: LumA"\t""\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n{}!series_matrix_table_end\n'
)
SERIES_VALUES = "20\t1\t2\t3\n1\t4\tnull\t6\n"


@pytest.mark.parametrize("labels", ["0 0 1 ", "1\t1\t2", "ALL ALL AML", "x x y"])
def test_gct_with_cls(write, labels):
    data = bg.read(write(GCT, "a.gct"), write(f"3 2 1\n# ALL AML\n{labels}\n\n", "a.cls"))
    np.testing.assert_array_equal(data.X, VALUES)
    assert data.y.to_dict() == {"S 1": "ALL", "S2": "ALL", "S3": "AML"}
    assert data.genes.loc["B", "Description"] == "b"


def test_cls_codes_that_programs_disagree_on(write):
    with pytest.warns(UserWarning, match="GSEA would read"):
        data = bg.read(write(GCT, "a.gct"), write("3 2 1\n# ALL AML\n1 0 0\n", "a.cls"))
    assert data.y.tolist() == ["AML", "ALL", "ALL"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 2 1\n# a b\n0 1\n", "has 2 labels, but a.gct has 3 samples"),
        ("3 2 1\n# a b\n0 1\n", "declares 3 samples but has 2 labels"),
        ("3 2 1\n# a b\n0 1 2\n", "declares 2 classes"),
        ("#numeric\n#dose\n1.5 2 3\n", "continuous"),
        ("", "line 1: a CLS file opens"),
    ],
)
def test_unusable_cls(write, text, message):
    with pytest.raises(ValueError, match=message):
        bg.read(write(GCT, "a.gct"), write(text, "a.cls"))


def test_cls_as_the_values(write):
    with pytest.raises(ValueError, match="Pass it as samples="):
        bg.read(write("2 2 1\n# a b\n0 1\n", "a.cls"))


def test_gct_that_is_cut_off(write):
    with pytest.raises(ValueError, match="declares 2 genes and 3 samples, but the file has 1 and"):
        bg.read(write(GCT.split("B\t")[0], "a.gct"))


def test_gct_1_3(write):
    text = (
        "#1.3\n2\t3\t2\t2\nid\tentrez\tsymbol\tS1\tS2\tS3\n"
        "drug\t-666\t-666\tx\ty\tx\ndose\t-666\t-666\t1\t-666\t2\n"
        "A\t25\tABL1\t1\t2\t3\nB\t613\t-666\t4\tNaN\t6\n"
    )
    data = bg.read(write(text, "a.gct"), label="drug", symbol="symbol")
    np.testing.assert_array_equal(data.X, VALUES)
    np.testing.assert_array_equal(data.samples["dose"], [1, np.nan, 2])
    assert (data.y.tolist(), list(data.X.columns)) == (["x", "y", "x"], ["A (ABL1)", "B"])


def test_series_matrix(tmp_path):
    path = tmp_path / "GSE1_series_matrix.txt.gz"
    path.write_bytes(gzip.compress(SERIES.format(SERIES_VALUES).encode()))
    data = bg.read(path, label="type", merge={"LumA": "other", "Her2": "other"})
    np.testing.assert_array_equal(data.X, VALUES)
    np.testing.assert_array_equal(data.samples["age"], [58, 40, np.nan])
    assert data.y.to_dict() == {"GSM1": "Basal", "GSM2": "other", "GSM3": "other"}
    assert list(data.X.columns) == ["20", "1"]
    assert list(bg.read(path, label="type", classes=["Basal", "Her2"]).X.index) == ["GSM1", "GSM3"]


def test_series_matrix_without_values_serves_as_a_sheet(write):
    series = write(SERIES.format(""), "series.txt")
    with pytest.raises(ValueError, match="GEO series matrix with no values"):
        bg.read(series)
    data = bg.read(write("gene,three,one,two\nA,1,2,3\n"), series, "type")
    assert data.y.tolist() == ["Her2", "Basal", "LumA"]


def test_series_matrix_that_is_cut_off(write):
    with pytest.raises(ValueError, match="cut off"):
        bg.read(write(SERIES.format(SERIES_VALUES).split("1\t4")[0], "series.txt"))


def test_feature_counts(write):
    path = write(
        '# Program:featureCounts v2.0.3; Command:"featureCounts" "-p"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tbam/S1.bam\tbam/S2.sorted.bam\n"
        "A\t1;1\t5;20\t9;30\t+;+\t16\t3\t0\nB\t1\t50\t90\t-\t41\t7\t8\nC\t2\t5\t9\t-\t5\t0\t1\n",
        "counts.txt",
    )
    assert bg.read(path).X.shape == (2, 3)
    data = bg.read(path, write("sample,class\nS2,b\nS1,a\n", "sheet.csv"), "class")
    assert data.X.T.to_dict("list") == {"S1": [3, 7, 0], "S2": [0, 8, 1]}
    assert data.genes["Length"].tolist() == [16, 41, 5]


@pytest.mark.parametrize("header", ["gene\tliver\n", ""])
def test_htseq_summaries_are_not_genes(write, header):
    data = bg.read(write(header + "A\t1\nB\t2\n__no_feature\t90\n__ambiguous\t4\n", "liver.txt"))
    assert data.X.to_dict("index") == {"liver": {"A": 1, "B": 2}}
    assert "'__no_feature', '__ambiguous'" in data.summary()


def workbook(path, **sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_with_notes_values_and_samples(tmp_path):
    path = workbook(
        tmp_path / "study.xlsx",
        notes=[["Read me"], ["Made in", "spring"]],
        values=[["Title"], [], [None, 7, "002", "x"], ["A", 1, 2, "3"], ["NA", 4, None, 6.0]],
        samples=[["sample", "class"], ["x", 1], [7, 2], ["002", 1]],
    )
    data = bg.read(path, path, "class", worksheet="values")
    np.testing.assert_array_equal(data.X, VALUES)
    assert data.y.to_dict() == {"7": "2", "002": "1", "x": "1"}
    with pytest.raises(ValueError, match=r"no 'data'\. Choose one of 'notes', 'values'"):
        bg.read(path, worksheet="data")


def test_workbook_with_class_codes_as_its_header(tmp_path):
    rows = [[None, None, 1, 1, 2], [100001, "A ", 1, 2, 3], [100002, None, 4, None, 6]]
    path = workbook(tmp_path / "sam.xlsx", data=rows, output=[[1, 2], [3, 4]])
    with pytest.raises(ValueError, match=r"worksheet=.*header_labels=True.*id_column="):
        bg.read(path)
    with pytest.raises(ValueError, match="header_labels=True"):
        bg.read(path, worksheet="data")
    data = bg.read(path, worksheet="data", header_labels=True)
    np.testing.assert_array_equal(data.X, VALUES)
    assert (data.y.tolist(), list(data.X.columns)) == (["1", "1", "2"], ["100001", "100002"])
    named = bg.read(path, worksheet="data", header_labels=True, id_column=2)
    assert named.X.T.to_dict("list").keys() == {"s1", "s2", "s3"}
    assert list(named.X.columns) == ["A", "unnamed"]


@pytest.mark.parametrize("table", [X, X.T, X.T.reset_index(names="gene")])
def test_parquet(tmp_path, table):
    table.to_parquet(tmp_path / "values.parquet")
    SHEET.to_parquet(tmp_path / "sheet.parquet")
    data = bg.read(tmp_path / "values.parquet", tmp_path / "sheet.parquet", "class")
    pd.testing.assert_frame_equal(data.X, X, check_names=False)
    assert data.y.tolist() == ["1", "1", "2"]


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata(tmp_path, store):
    import anndata

    values = np.array([[0, 4], [2, np.nan], [0, 6]])
    obs = pd.DataFrame({"type": pd.Categorical(["x", "y", "z"])}, X.index)
    cells = anndata.AnnData(store(values), obs, pd.DataFrame(index=X.columns))
    cells.layers["twice"] = store(2 * values)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    for source in (cells, tmp_path / "cells.h5ad"):
        data = bg.read(source, label="type", classes=["y", "z"], layer="twice")
        np.testing.assert_array_equal(data.X, 2 * values[1:])
        assert data.y.to_dict() == {"002": "y", "003": "z"}
        assert isinstance(data.X["A"].dtype, pd.SparseDtype) == (store is not np.array)
    assert bg.read(cells, SHEET, "class").y.tolist() == ["1", "1", "2"]
    assert list(cells.obs) == ["type"]
    with pytest.raises(ValueError, match=r"no layer 'counts'.*'twice'"):
        bg.read(cells, layer="counts")


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [
        ("a.xlsx", "python_calamine", "python-calamine"),
        ("a.parquet", "pyarrow.parquet", "pyarrow"),
        ("a.h5ad", "anndata", "anndata"),
    ],
)
def test_damaged_files_and_missing_libraries(write, monkeypatch, name, module, package):
    path = write("not what it says", name)
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        bg.read(path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {package}$"):
        bg.read(path)


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [("# 1 0\n", "0 0 1", "110"), ("# 0 1\n", "1 1 0", "110"), ("", "1 1 0", "110")],
)
@pytest.mark.filterwarnings("error")
def test_cls_codes_count_from_zero_even_if_names_are_numbers(write, names, labels, expected):
    data = bg.read(write(GCT, "a.gct"), write(f"3 2 1\n{names}{labels}\n", "a.cls"))
    assert data.y.tolist() == list(expected)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_series_matrix_with_breaks_and_colons_in_its_cells(write, ending):
    key = "status (0:alive, 1:dead)"
    text = SERIES.format(SERIES_VALUES).replace("type", key).replace("Basal", "1\r")
    text = text.replace("age: 40", "note: seen\rat 10:30").replace("\n", ending)
    data = bg.read(write(text, "series.txt"), label=key)
    assert data.y.tolist() == ["1", "LumA", "Her2"]
    assert data.samples.loc["GSM2", "note"] == "seen at 10:30"


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("liver/abundance.tsv", "target_id length eff_length est_counts tpm", "{} 90 70.5 {} 3.5"),
        ("liver/quant.sf", "Name Length EffectiveLength TPM NumReads", "{} 90 70.5 3.5 {}"),
        ("liver.genes.results", "gene_id length expected_count TPM FPKM", "{} 90 {} 3.5 2.5"),
    ],
)
def test_a_quantifier_writes_one_sample(write, tmp_path, name, header, row):
    (tmp_path / "liver").mkdir()
    text = "\n".join([header, row.format("A", 10.5), row.format("B", 0)]).replace(" ", "\t")
    assert bg.read(write(text, name)).X.to_dict("index") == {"liver": {"A": 10.5, "B": 0}}


@pytest.mark.parametrize("attribute", ["ABL1", "", "25"])
def test_htseq_with_an_additional_attribute(write, attribute):
    text = f"A\t{attribute}\t1\t1\nB\t{attribute}\t2\t3\n__no_feature\t\t90\t80\n"
    data = bg.read(write(text, "liver.txt"))
    assert data.X.to_dict("index") == {"liver_1": {"A": 1, "B": 2}, "liver_2": {"A": 1, "B": 3}}


@pytest.mark.parametrize(("first", "known"), [("ENSG00000000003", None), ("A", ["A", "B", "C"])])
def test_htseq_without_its_closing_rows_is_refused(write, first, known):
    with pytest.raises(ValueError, match="seems to have no header"):
        bg.read(write(f"{first}\tABL1\t1\nB\tBCR\t2\nC\tMYB\t3\n"), known_genes=known)


@pytest.mark.parametrize(("decimal", "text_value"), [(",", 1.25), (".", 1250)])
def test_decimal_applies_to_text_cells_and_never_to_numbers(tmp_path, decimal, text_value):
    header, rows = ["gene", "S1", "S2"], [["A", "1,250", 2.125], ["B", 3, 4.5]]
    for source in (
        workbook(tmp_path / "a.xlsx", values=[header, *rows]),
        pd.DataFrame(rows, columns=header),
    ):
        assert bg.read(source, decimal=decimal).X["A"].tolist() == [text_value, 2.125]
