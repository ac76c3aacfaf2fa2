"""Gene ids, annotation and symbols."""

import numpy as np
import pytest

import bayesgenes as bg
from bayesgenes.data.symbols import bare_id

VALUES = "probe,S1,S2\np1,1,2\np2,3,4\np1,5,6\np3,7,8\n"
ANNOTATION = "Gene Symbol,ID,title\nB(2),p2,b\nABL1,p1,a\nBCR,p2,b\n---,p3,c\nZ,p9,z\n"


@pytest.mark.parametrize("sheet", [None, "sample,class\nS1,a\nS2,b\n"])
def test_annotation_beside_the_values_is_never_a_sample(write, sheet):
    text = "gene,description,chromosome,S1,length,S2\nA,kinase,1,1,900,2\nB,,17,3,1200,4\n"
    data = bg.read(write(text), sheet and write(sheet, "sheet.csv"))
    assert data.X.to_dict("index") == {"S1": {"A": 1, "B": 3}, "S2": {"A": 2, "B": 4}}
    assert data.genes.loc["A"].tolist() == ["kinase", 1, 900]


def test_repeated_ids_are_kept_and_told_apart(write):
    data = bg.read(write(VALUES))
    assert data.X.loc["S1"].to_dict() == {"p1": 1, "p2": 3, "p1#2": 5, "p3": 7}
    assert "1 repeated gene id ('p1')" in data.summary()
    turned = write(",p1,p2,p1,p3\nS1,1,3,5,7\nS2,2,4,6,8\n")
    assert bg.read(turned, known_genes=data.X.columns).X.equals(data.X)


def test_dates_are_kept_with_a_warning(write):
    with pytest.warns(UserWarning, match=r"2 gene names \('1-Mar', 'Sep-02'\) into dates"):
        data = bg.read(write("gene,S1\n1-Mar,1\nSep-02,2\nSEPT2,3\nDEC1,4\n"))
    assert list(data.X.columns) == ["1-Mar", "Sep-02", "SEPT2", "DEC1"]


def test_symbols_join_the_ids(write):
    data = bg.read(write(VALUES), annotation=write(ANNOTATION, "genes.csv"))
    assert list(data.X.columns) == ["p1 (ABL1)", "p2 (B[2] /// BCR)", "p1#2 (ABL1)", "p3"]
    assert data.genes.index.equals(data.X.columns)
    assert data.genes["id"].tolist() == [bare_id(gene) for gene in data.X.columns]
    assert data.genes["title"].tolist() == ["a", "b", "a", "c"]


def test_new_files_take_the_labels_of_a_model(write):
    values, annotation = write(VALUES), write(ANNOTATION, "genes.csv")
    annotated, bare = bg.read(values, annotation=annotation).X, bg.read(values).X
    assert bg.read(values, known_genes=annotated.columns).X.equals(annotated)
    assert bg.read(values, annotation=annotation, known_genes=bare.columns).X.equals(bare)


def test_symbols_from_a_column_beside_the_values(write):
    path = write("probe,name,S1\np1,ABL1,1\np2,,2\n")
    assert list(bg.read(path, symbol="name").X.columns) == ["p1 (ABL1)", "p2"]
    with pytest.raises(ValueError, match=r"symbol='hugo' is not a column.*'name'"):
        bg.read(path, symbol="hugo")


def test_annotation_of_another_platform_is_refused(write):
    with pytest.raises(ValueError, match="another platform"):
        bg.read(write(VALUES), annotation=write("id,symbol\nq1,A\n", "genes.csv"))


def test_a_model_with_symbols_from_beside_the_values_matches_any_new_file(write):
    made = bg.simulate(n_samples=20, n_genes=30, random_state=0)
    bare = made.X.T.rename_axis("gene_id")
    named = bare.copy()
    named.insert(0, "gene_name", [f"SYM{i}" for i in range(30)])
    paths = [write(named.to_csv(), "named.csv"), write(bare[::-1].to_csv(), "bare.csv")]
    X = bg.read(paths[0]).X
    assert list(X.columns) == [f"{id_} (SYM{i})" for i, id_ in enumerate(bare.index)]
    assert list(bg.read(paths[0], symbol="").X.columns) == list(bare.index)
    for trained in paths:
        X = bg.read(trained).X
        model = bg.NaiveBayes(k=3).fit(X, made.y.to_numpy())
        for path in paths:
            for known in (None, X.columns):
                new = bg.read(path, known_genes=known).X
                np.testing.assert_allclose(model.predict_proba(new), model.predict_proba(X))


def test_full_names_are_not_taken_for_symbols(write):
    path = write("symbol,GENENAME,S1\nTP53,tumor protein p53,1\nACTB,actin beta,2\n")
    assert list(bg.read(path).X.columns) == ["TP53", "ACTB"]


def test_flagged_proteins_are_left_out_and_counted(write):
    path = write(
        "Protein IDs,S1,S2,Reverse,Potential contaminant,Only identified by site\n"
        "P1,0,20,,,\nREV__P2,3,4,+,,\nP3;CON__P3,5,6,,+,\nP4,7,8,,,+\nCON__P5,1,1,,,\nP6,9,0,,,\n"
    )
    sheet = write("sample,class\nS1,a\nS2,b\n", "sheet.csv")
    data = bg.read(path, sheet, "class")
    assert data.X.to_dict("list") == {"P1": [0, 20], "P6": [9, 0]}
    assert "Left out 4 rows ('REV__P2', 'P3;CON__P3', 'P4', 'CON__P5') flagged" in data.summary()
    assert list(bg.read(path, known_genes=["P1", "P4"]).X.columns) == ["P1", "P4", "P6"]


def test_an_empty_column_of_flags_is_no_sample(write):
    assert list(bg.read(write("protein,S1,Reverse,S2\nP1,1,,2\n")).X.index) == ["S1", "S2"]


@pytest.mark.parametrize("step", [1, -1])
def test_ids_come_from_a_column_that_identifies_rows(write, step):
    rows = [f"{'Housekeeping' if i > 3 else 'Endogenous'},G{i},NM_{i},{i},1\n" for i in range(6)]
    path = write("CodeClass,Name,Accession,S1,S2\n" + "".join(rows[::step]))
    data = bg.read(path, write("sample,class\nS1,a\nS2,b\n", "sheet.csv"))
    assert data.X.loc["S1"].to_dict() == {f"G{i}": i for i in range(6)}


def test_ids_are_preferred_to_symbols_if_neither_comes_first(write):
    path = write("S1,gene_name,gene_id\n1.5,ABL1,E1\n2,BCR,E2\n")
    assert list(bg.read(path).X.columns) == ["E1 (ABL1)", "E2 (BCR)"]
