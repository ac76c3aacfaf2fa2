"""Orientation, the sample sheet, labels, and the choice of samples."""

import warnings

import click
import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg
from bayesgenes.cli import files

VALUES = "gene,S1,S2,S3,S4\nA,1,2,3,4\nB,5,6,7,8\n"
SHEET = "sample,class,patient,run_day,age\nS4,c,P2,2,61\nS1,a,P1,1,NA\nS3,a,P2,1,61\nS2,b,P1,2,40\n"


@pytest.fixture
def read(write):
    def read(values=VALUES, sheet=SHEET, label="class", **options):
        return bg.read(write(values), sheet and write(sheet, "sheet.csv"), label, **options)

    return read


def test_a_longer_sheet_in_another_order_is_aligned_by_id(read):
    data = read(sheet=SHEET + "S9,a,P9,1,3\nS8,b,P8,1,3\n", group="patient", batch="run_day")
    assert data.y.to_dict() == {"S1": "a", "S2": "b", "S3": "a", "S4": "c"}
    assert data.groups.tolist() == ["P1", "P1", "P2", "P2"]
    assert data.batches.tolist() == ["1", "2", "1", "2"]
    assert data.samples["age"].sum() == 162
    assert data.X["A"].tolist() == [1, 2, 3, 4]
    assert "Left out 2 samples ('S9', 'S8') of sheet.csv" in data.summary()


def test_samples_that_the_sheet_lacks_are_left_out_aloud(read):
    with pytest.warns(UserWarning, match=r"Left out 1 sample \('S2'\) of values.csv"):
        data = read(sheet="sample,class\nS1,a\nS3,b\nS4,b\n")
    assert data.X["A"].to_dict() == {"S1": 1, "S3": 3, "S4": 4}


@pytest.mark.parametrize(
    "sheet",
    [
        "class\nS1,a\nS2,b\nS3,a\nS4,b\n",
        "Class ;Sample\na;S1\nb;S2\na;S3\nb;S4\n",
        "Patients\n# class: the diagnosis\nid,class\ns1,a\ns2,b\ns3,a\ns4,b\n",
        ",array,class\n1,S1,a\n2,S2,b\n3,S3,a\n4,S4,b\n",
        "class\tsex\nS1\ta\tF\nS2\tb\tF\nS3\ta\tM\nS4\tb\tM\n",
    ],
)
def test_sheets_as_people_save_them(read, sheet):
    assert read(sheet=sheet).y.tolist() == ["a", "b", "a", "b"]


def test_ids_and_labels_stay_text(read):
    data = read(
        "gene,001,1e5,NA\nNA,1,2,3\nNone,3,4,5\n", "sample,class\n1e5,None\n001,null\nNA,01\n"
    )
    assert data.y.to_dict() == {"001": "null", "1e5": "None", "NA": "01"}
    assert list(data.X.columns) == ["NA", "None"]


@pytest.mark.parametrize("gap", ["NA", "N/A", "#N/A", "NaN"])
def test_na_is_a_missing_label_unless_it_is_asked_for(read, gap):
    sheet = "#Its id\tType\n#1\t1\nSAMPLE_ID\tclass\nS1\tNA\nS2\ta\nS3\tb\nS4\tNA\n"
    sheet = sheet.replace("NA", gap)
    with pytest.raises(ValueError, match=r"missing for 2 samples \('S1', 'S4'\).*classes="):
        read(sheet=sheet)
    assert read(sheet=sheet, classes=["a", "b"]).y.to_dict() == {"S2": "a", "S3": "b"}
    assert read(sheet=sheet, classes=["a", "b", gap]).y.tolist() == [gap, "a", "b", gap]
    assert read(sheet=sheet, merge={gap: "north"}).y.tolist() == ["north", "a", "b", "north"]


@pytest.mark.parametrize("role", ["group", "batch"])
def test_na_is_never_a_patient_or_a_batch(read, role):
    sheet = SHEET.replace("P2", "NA")
    with pytest.raises(ValueError, match=rf"{role} .* missing for 2 samples \('S3', 'S4'\).*drop="):
        read(sheet=sheet, exact_labels=True, **{role: "patient"})
    assert len(read(sheet=sheet, drop={"patient": "NA"}, **{role: "patient"}).y) == 2
    assert read(sheet=sheet).samples["patient"].isna().tolist() == [False, False, True, True]


def test_covariates_are_numbers_or_categories(read):
    sheet = "sample;class;age;drug\nS4;a;61,5;None\nS1;a;NA;Low\nS3;b;7;low\nS2;b;40,25;NA\n"
    data = read(sheet=sheet, covariates=["age", "drug"])
    expected = {"age": [np.nan, 40.25, 7, 61.5], "drug": ["Low", np.nan, "Low", "None"]}
    pd.testing.assert_frame_equal(data.covariates, pd.DataFrame(expected, data.X.index))
    assert "Covariates: age, drug" in data.summary()
    assert read(sheet=sheet, covariates="age", classes="b").covariates.shape == (2, 1)
    assert read(sheet=sheet).covariates is None


def test_a_stray_word_among_numbers_is_refused(read):
    sheet = SHEET.replace("NA", "unknown")
    with pytest.raises(ValueError, match=r"'age' mixes numbers with 'unknown'.*'S1'.*missing="):
        read(sheet=sheet, covariates="age")
    ages = read(sheet=sheet, covariates="age", missing="unknown").covariates["age"]
    np.testing.assert_array_equal(ages, [np.nan, 40, 61, 61])


def test_decimal_settles_only_what_a_sheet_leaves_in_doubt(read):
    sheet = "sample;class;mass;ph\n" + "".join(f"S{i};a;{i},250;7.{i}\n" for i in range(1, 5))
    with pytest.raises(ValueError, match=r"'mass' of 'S1'.*ambiguous"):
        read(sheet=sheet, covariates="mass")
    data = read(sheet=sheet, covariates=["mass", "ph"], decimal=",")
    assert data.covariates.loc["S2"].tolist() == [2.25, 7.2]


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize("listed", [[], ["purity"]])
def test_covariates_among_the_values_are_no_genes(turn, listed):
    values = pd.DataFrame({"purity": [0.5, 0.7, 0.9], "A": [1.5, 2, 3]}, ["S1", "S2", "S3"])
    sheet = values[listed].assign(kind=["a", "b", "a"]).iloc[[0, 1, 2] if not listed else [0, 1]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # S3 is not listed
        data = bg.read(values.T if turn else values, sheet, "kind", covariates="purity")
    assert list(data.X.columns) == ["A"]
    assert data.covariates["purity"].tolist()[:2] == [0.5, 0.7]


def test_the_command_line_takes_covariates(write):
    @click.command()
    @files.reading
    @files.layout
    def command(**options):
        return files.read_data(options).covariates

    given = [str(write(VALUES)), "--samples", str(write(SHEET, "sheet.csv"))]
    assert command(given, standalone_mode=False) is None
    given += ["--covariate", "age", "--covariate", "patient"]
    assert command(given, standalone_mode=False).loc["S2"].tolist() == [40, "P1"]


def test_spellings_of_a_label_are_one_class(read):
    sheet = "sample,class\nS1,Tumor\nS2,tumor \nS3,TUMOR\nS4,normal\n"
    data = read(sheet=sheet)
    assert data.y.tolist() == ["Tumor", "Tumor", "Tumor", "normal"]
    assert "merged 'tumor', 'TUMOR' into 'Tumor'" in data.summary()
    assert read(sheet=sheet, exact_labels=True).y.nunique() == 4


def test_spellings_of_a_patient_are_one_group(read):
    assert read(sheet=SHEET.replace("b,P1", "b,p1"), group="patient").groups.nunique() == 2


@pytest.mark.parametrize(
    ("theirs", "ours"), [("TCGA.01", "TCGA-01"), ("X17", "17"), ("17", "017"), ("17.0", "17")]
)
@pytest.mark.parametrize("other", ["S1", "elsewhere"])
def test_changed_ids_are_shown_in_both_spellings(read, theirs, ours, other):
    with pytest.raises(ValueError, match=f"has '{theirs}' where sheet.csv has '{ours}'"):
        read(f"gene,S1,{theirs}\nA,1,2\n", f"sample,class\n{other},a\n{ours},b\n")


def test_a_square_matrix_is_oriented_by_its_ids(read):
    sheet = "sample,class\nS1,a\nS2,b\n"
    assert read(",S1,S2\nA,1,2\nB,3,4\n", sheet).X.loc["S1"].tolist() == [1, 3]
    assert read(",A,B\nS1,1,2\nS2,3,4\n", sheet).X.loc["S1"].tolist() == [1, 2]


def test_numbered_genes_are_not_taken_for_numbered_samples(read):
    sheet, body = "sample,class\n1,a\n2,b\n", "1,10,20\n2,30,40\n3,50,60\n"
    assert read("gene,1,2\n" + body, sheet).X.loc["1"].tolist() == [10, 30, 50]
    with pytest.raises(ValueError, match=r"both match.*samples_in="):
        read(",1,2\n" + body, sheet)
    with pytest.raises(ValueError, match=r"'X1' where sheet\.csv has '1'"):
        read(",X1,X2\n" + body, sheet)
    with pytest.raises(ValueError, match="No sample id"):
        read("gene,S1,S2\n" + body, sheet)


def test_without_a_sheet_the_shape_decides_nothing(write):
    path = write("sample,p,q\n" + "".join(f"r{i},1,2\n" for i in range(500)))
    with pytest.raises(ValueError, match="samples_in='columns' or samples_in='rows'"):
        bg.read(path)
    assert bg.read(path, samples_in="rows").X.shape == (500, 2)
    assert bg.read(path, known_genes=["q"]).X.shape == (500, 2)
    data = bg.read(path, known_genes=["r7", "r8"])
    assert (data.X.shape, data.y) == ((2, 500), None)


def test_well_known_ids_orient_a_file(write):
    assert list(bg.read(write("sample,a,b\n1000_at,1,2\n")).X.index) == ["a", "b"]
    assert list(bg.read(write(",a,b\nGSM1,1,2\n")).X.index) == ["GSM1"]


def test_labels_in_a_column_of_the_table(read):
    text = "id,A,response,site,age,dosage,B\nS1,1,0,x,50,3,2\nS2,3,1,y,60,4,4\n"
    data = read(text, None, "response", metadata="dosage")
    assert data.X.to_dict("list") == {"A": [1, 3], "B": [2, 4]}
    assert data.y.tolist() == ["0", "1"]
    assert list(data.samples) == ["response", "site", "age", "dosage"]


def test_a_table_without_ids_keeps_its_first_gene(read):
    data = read("A,B,class\n1.5,2,a\n2.5,4,b\n", None)
    assert data.X.to_dict("list") == {"A": [1.5, 2.5], "B": [2, 4]}


def test_labels_in_a_row_of_the_table(read):
    data = read("Sample,S1,S2\ntype,a,b\nA,1,2\nB,3,4\n", None, "type")
    assert (data.y.tolist(), list(data.X.columns)) == (["a", "b"], ["A", "B"])


@pytest.mark.parametrize("turn", [False, True])
def test_a_copy_of_the_label_is_no_gene_but_a_gene_of_its_name_is(turn):
    values = pd.DataFrame({"relapse": [0, 1, 1], "ESR1": [1.5, 2.5, 3.5]}, ["S1", "S2", "S3"])
    sheet = values.assign(ESR1=["neg", "pos", "pos"])
    assert list(bg.read(values.T if turn else values, sheet, "relapse").X.columns) == ["ESR1"]


def test_classes_are_merged_and_then_kept(read):
    assert read(merge={"b": "rest", "c": "rest"}).y.tolist() == ["a", "rest", "a", "rest"]
    data = read(merge={"a": "b", "b": "a"}, classes=["a", "c"])
    assert data.y.to_dict() == {"S2": "a", "S4": "c"}
    assert data.X["A"].tolist() == [2, 4]
    assert "Left out 2 samples ('S1', 'S3')" in data.summary()


def test_samples_are_kept_and_dropped(read):
    assert list(read(keep={"patient": "P2"}).X.index) == ["S3", "S4"]
    assert list(read(keep={"patient": ["P1", "P2"], "run_day": 1}, drop="S3").X.index) == ["S1"]
    assert list(read(keep=["S4", "S1", "S2"], drop={"class": "b"}).X.index) == ["S1", "S4"]


def test_a_missing_label_is_an_error_unless_classes_are_chosen(read):
    sheet = SHEET.replace("S4,c", "S4,")
    with pytest.raises(ValueError, match=r"missing for 1 sample \('S4'\).*classes="):
        read(sheet=sheet)
    assert len(read(sheet=sheet, classes=["a", "b"]).y) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "type"}, "'type', which was not found. The samples have 'class', 'patient'"),
        ({"classes": ["a", "z"]}, "classes names 'z'.*there are 'a', 'b', 'c'"),
        ({"merge": {"z": "a"}}, "merge names 'z'"),
        ({"merge": {"rest": ["b", "c"]}}, "each old class to its new name"),
        ({"drop": ["S7"]}, "drop names 'S7'"),
        ({"keep": "S1", "drop": "S1"}, "No sample is left"),
        ({"label": None, "classes": "a"}, "need a label"),
        ({"metadata": "size"}, "metadata= names 'size'"),
        ({"sample_id": "patient"}, "No sample id of sheet.csv.*'P2'"),
        ({"sheet": SHEET + "S1,b,P1,1,1\n"}, "'S1' more than once, at line 3 and line 6"),
        ({"sheet": SHEET.replace("patient", "class")}, "Two different columns"),
    ],
)
def test_mistakes_are_named(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(**options)


def test_a_sheet_of_nothing_but_ids_is_not_said_to_be_absent():
    values = pd.DataFrame({"gene": ["ABL1", "BCR"], "a": [9.1, 6.0], "b": [7.2, 6.1]})
    with pytest.raises(ValueError, match="a sheet with that column"):
        bg.read(values, pd.DataFrame({"sample": ["a", "b"]}), "class")
