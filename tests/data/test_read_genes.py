"""Gene ids, annotation and symbols."""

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
