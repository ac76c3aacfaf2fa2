"""What R, sequencers, mass spectrometers and portals hand to their users."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import io as market
from scipy import sparse

import bayesgenes as bg
from bayesgenes.cli import main

R = Path(__file__).with_name("r")  # written by from_r.R
SHEET = pd.DataFrame({"sample": ["S3", "S1", "S2"], "class": ["b", "a", "a"]})
CLASSES = {"S1": "a", "S2": "a", "S3": "b"}
COUNTS = {"S1": {"A": 10, "B": 40}, "S2": {"A": 20, "B": 0}, "S3": {"A": 30, "B": 60}}


def tabs(*lines):
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


@pytest.mark.parametrize("name", ["matrix.rds", "turned.rds", "tibble.rds"])
@pytest.mark.parametrize("sheet", ["sheet.rds", "study.RData"])
@pytest.mark.filterwarnings("error")
def test_r_files_as_values_and_as_sheets(name, sheet):
    data = bg.read(R / name, R / sheet, "class", covariates="age")
    np.testing.assert_array_equal(data.X[["A", "B"]], [[1, 4], [2, np.nan], [3, 6]])
    np.testing.assert_array_equal(data.covariates["age"], [np.nan, 40, 61])
    assert data.y.to_dict() == CLASSES
    assert data.samples["site"].dropna().tolist() == ["Oslo", "Köln"]


def test_an_object_of_a_workspace_is_chosen_by_name():
    with pytest.raises(ValueError, match=r"one of 'counts', 'sheet' with worksheet=\.$"):
        bg.read(R / "study.RData", SHEET)
    assert bg.read(R / "study.RData", SHEET, worksheet="counts").X["A"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sparse.rds", r"not read: in R, save as\.matrix"),
        ("repeats.rds", "repeats column names"),
        ("sequence.rds", "too large once expanded"),
    ],
)
def test_r_objects_that_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        bg.read(R / name)


def test_damaged_r_files(tmp_path):
    for name in ("matrix.rds", "tibble.rds"):
        (tmp_path / name).write_bytes((R / name).read_bytes()[:-30])
        with pytest.raises(ValueError, match=f"{name} is (cut off or )?damaged"):
            bg.read(tmp_path / name)


def tenx(folder, features, prefix="", name="features", end=".gz"):
    matrix = io.BytesIO()
    market.mmwrite(matrix, sparse.coo_matrix([[10, 20, 30], [40, 0, 60], [7, 0, 0]]))
    parts = {"matrix.mtx": matrix.getvalue(), "barcodes.tsv": b"S1\nS2\nS3\n"}
    for file, data in (parts | {f"{name}.tsv": tabs(*features).encode()}).items():
        (folder / f"{prefix}{file}{end}").write_bytes(gzip.compress(data) if end else data)
    return folder


def test_a_10x_folder_is_sparse_and_holds_only_genes(tmp_path):
    features = ["A|ABL1|Gene Expression", "B|NA|Gene Expression", "CD3|CD3|Antibody Capture"]
    data = bg.read(tenx(tmp_path, features), SHEET, "class", symbol="")
    assert all(isinstance(dtype, pd.SparseDtype) for dtype in data.X.dtypes)
    assert (data.X.to_dict("index"), data.y.to_dict()) == (COUNTS, CLASSES)
    assert "Left out 1 row ('CD3')" in data.summary()


def test_older_10x_files_that_share_a_folder(tmp_path):
    tenx(tmp_path, ["A|a", "B|b", "C|c"], "GSM1_", "genes", "")
    tenx(tmp_path, ["A|a", "B|b"], "GSM2_")
    assert list(bg.read(tmp_path / "GSM1_matrix.mtx").X) == ["A (a)", "B (b)", "C (c)"]
    with pytest.raises(ValueError, match="Name one of them"):
        bg.read(tmp_path)
    with pytest.raises(ValueError, match="3 × 3, beside 2 features"):
        bg.read(tmp_path / "GSM2_matrix.mtx.gz")
    (tmp_path / "GSM1_matrix.mtx").write_text(
        "%%MatrixMarket matrix coordinate integer general\n3 3 9000000000\n1 1 1\n"
    )
    with pytest.raises(ValueError, match="declares 9,000,000,000 values"):
        bg.read(tmp_path / "GSM1_matrix.mtx")
    (tmp_path / "GSM1_barcodes.tsv").unlink()
    with pytest.raises(ValueError, match=r"needs 'GSM1_barcodes\.tsv\.gz'"):
        bg.read(tmp_path / "GSM1_matrix.mtx")


STAR = [f"N_{name}|9|900|9" for name in ("unmapped", "multimapping", "noFeature", "ambiguous")]
OUTPUTS = {
    "{}/quant.sf": (["Name|Length|EffectiveLength|TPM|NumReads"], "{0}|9|7.5|3.5|{1}", []),
    "{}_quant/abundance.tsv": (["target_id|length|eff_length|est_counts|tpm"], "{0}|9|7|{1}|3", []),
    "{}.genes.results": (["gene_id|length|expected_count|TPM|FPKM"], "{0}|9|{1}|3.5|2.5", []),
    "{}_ReadsPerGene.out.tab": (STAR, "{0}|99|1|{1}", []),
    "forward/{}/ReadsPerGene.out.tab": (STAR, "{0}|99|{1}|1", []),
    "{}ReadsPerGene.out.tab": (STAR, "{0}|{1}|5|6", []),
    "{}.htseq.counts.txt": ([], "{0}|{1}", ["__no_feature|90", "__ambiguous|4"]),
}


def quantified(folder, name, counts=COUNTS):
    above, row, below = OUTPUTS[name]
    for number, (sample, genes) in enumerate(counts.items()):
        rows = [row.format(*pair) for pair in genes.items()][:: -1 if number == 1 else 1]
        path = folder / name.format(sample)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(tabs(*above, *rows, *below))
    (folder / "notes.txt").write_text("Counted on Monday.\n")
    return folder


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_folder_of_quantifications_is_one_matrix(tmp_path, name):
    data = bg.read(quantified(tmp_path, name), SHEET, "class")
    assert (data.X.to_dict("index"), data.y.to_dict()) == (COUNTS, CLASSES)
    assert bg.read(tmp_path / name.format("S3")).X.iloc[0].to_dict() == COUNTS["S3"]


def test_a_folder_whose_files_disagree(tmp_path):
    with pytest.raises(ValueError, match=r"S4/quant.sf and S1/quant.sf .* 1 gene \('B'\)"):
        bg.read(quantified(tmp_path / "a", "{}/quant.sf", COUNTS | {"S4": {"A": 1}}))
    (quantified(tmp_path / "b", "{}.htseq.counts.txt") / "S4.txt").write_text("A\t1\nB\t2\n")
    with pytest.raises(ValueError, match=r"S4\.txt .* not a quantifier's whole output"):
        bg.read(tmp_path / "b")


def long_table(header, row):
    rows = (row.format(s, g, COUNTS[s][g], CLASSES[s]) for g in "AB" for s in COUNTS)
    return "\n".join([header, *rows]) + "\n"


OLINK = long_table("SampleID,OlinkID,Assay,LOD,NPX,Arm", "{0},{1},of{1},0.5,{2},{3}")


def test_olink_is_pivoted(write):
    data = bg.read(write(OLINK), label="Arm")
    assert data.X.loc["S3"].to_dict() == {"A (ofA)": 30, "B (ofB)": 60}
    assert data.y.to_dict() == CLASSES
    assert "values from 'NPX'" in data.summary()
    data = bg.read(write(OLINK.replace("S1,B,ofB,0.5,40,a\n", "")), SHEET, "class")
    np.testing.assert_array_equal(data.X, [[10, np.nan], [20, 0], [30, 60]])
    untidy = OLINK.replace("Assay", "ASSAY") + "Total,,,3,160,\n"
    assert bg.read(write(untidy)).X.equals(bg.read(write(OLINK)).X)
    one = "\n".join(line for line in OLINK.split("\n") if not line.startswith(("S1", "S2")))
    assert bg.read(write(one), symbol="").X.to_dict("index") == {"S3": COUNTS["S3"]}


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("gene,sample,level", "{1},{0},{2}", {}),
        ("mouse,gene,count,kind", "{0},{1},{2},{3}", {"samples": SHEET}),
        ("who,what,sd,level", "{0},{1},2,{2}", {"pivot": ["who", "what", "level"]}),
    ],
)
def test_other_long_tables(write, header, row, options):
    path = write(long_table(header, row))
    for source in (path, pd.read_csv(path)):
        assert bg.read(source, **options).X.to_dict("index") == COUNTS


def test_long_tables_that_leave_a_choice(write):
    with pytest.raises(ValueError, match=r"two values of 'A' in 'S1', at line 2 and line 8"):
        bg.read(write(OLINK + "S1,A,ofA,0.5,11,a\n"))
    with pytest.raises(ValueError, match=r"a row for each sample and gene.*pivot="):
        bg.read(write(long_table("sample,gene,raw,scaled", "{0},{1},{2},1")))
    with pytest.raises(ValueError, match="pivot must name"):
        bg.read(write(OLINK), pivot=["SampleID", "NPX"])


def test_a_wide_table_is_never_pivoted():
    cells = bg.simulate(6, 200).X.assign(sample="S1", target=list("ABCDEF"), count=7)
    assert bg.read(cells.rename_axis("barcode"), metadata="count").X.shape == (6, 200)


def proteins(*kinds):
    header = [kind.format(sample) for kind in kinds for sample in COUNTS]
    rows = [
        [g, "4;2", 7, *(k + COUNTS[s][g] for k in range(len(kinds)) for s in COUNTS)] for g in "AB"
    ]
    return pd.DataFrame(rows, columns=["Protein IDs", "Peptide counts", "Score", *header])


@pytest.mark.parametrize("prefix", ["LFQ intensity ", "Intensity ", "iBAQ ", ""])
@pytest.mark.filterwarnings("error")
def test_the_sheet_names_maxquants_samples(write, prefix):
    table = proteins("LFQ intensity {}", "Intensity {}", "iBAQ {}")
    path = write(table.to_csv(sep="\t", index=False), "proteinGroups.txt")
    data = bg.read(path, SHEET.assign(sample=prefix + SHEET["sample"]), "class")
    more = {"Intensity ": 1, "iBAQ ": 2}.get(prefix, 0)
    assert (data.X["A"] - more).to_dict() == {prefix + s: COUNTS[s]["A"] for s in COUNTS}
    assert data.genes.shape == (2, 8)
    assert bg.read(table, samples_in="rows").X.shape == (2, 10)
    for other in (table, table.iloc[:, ::-1].rename(columns=str.upper)):
        assert sorted(bg.read(other).X["A"]) == [10, 20, 30]


@pytest.mark.parametrize("run", [r"D:\raw\{}.d", "/data/{}.mzML", r"E:\{}.raw"])
def test_dia_nn_names_its_samples_by_path(write, run):
    table = proteins(run).rename(columns={"Protein IDs": "Protein.Group"})
    path = write(table.to_csv(sep="\t", index=False), "report.pg_matrix.tsv")
    assert bg.read(path, SHEET, "class").X.to_dict("index") == COUNTS
    with pytest.warns(UserWarning, match=r"Left out 1 sample .*S2"):
        assert bg.read(path, SHEET[:2], "class").genes["Score"].tolist() == [7, 7]


def portal(*rows):
    names = rows[0].title().replace("_Id", " ID")
    return tabs(f"#{names}", f"#{names}", "#STRING|STRING", "#1|1", *rows)


@pytest.mark.parametrize("label", ["SUBTYPE", "Subtype"])
def test_the_header_of_a_portal_sheet_is_its_fifth_line(write, label):
    sheet = write(portal("SAMPLE_ID|SUBTYPE", "S3|b", "S1|a", "S2|a"), "clinical.txt")
    data = bg.read(pd.DataFrame(COUNTS), sheet, label)
    assert (data.y.name, data.y.to_dict(), data.notes) == ("SUBTYPE", CLASSES, ())


@pytest.mark.parametrize("link", ["ids", "sheet", "column"])
def test_a_sheet_of_patients_is_joined_by_patient(write, link):
    sheets = [write(portal("PATIENT_ID|SUBTYPE", "P-10|b", "P-1|a", "P-7|a"), "patients.txt")]
    values, patients = pd.DataFrame(COUNTS), ["P-1", "P-1", "P-10"]
    if link == "ids":
        values.columns = ["P-1-01", "P-1-06", "P-10-01"]
    elif link == "sheet":
        rows = map("|".join, zip(patients, COUNTS, strict=True))
        sheets.append(write(portal("PATIENT_ID|SAMPLE_ID", *rows), "samples.txt"))
    else:
        values = values.T.assign(PATIENT_ID=patients)
    data = bg.read(values, sheets, "SUBTYPE")
    assert data.X.to_dict("list") == {"A": [10, 20, 30], "B": [40, 0, 60]}
    assert data.X.index.is_unique
    assert (data.y.tolist(), data.groups.tolist()) == (["a", "a", "b"], patients)
    assert "Left out 1 patient ('P-7')" in data.summary()


SOFT = tabs(
    "^DATABASE = GeoMiame",
    '!Series_summary = A "study',
    *("^PLATFORM = GPL1", "!platform_table_begin", "ID|Symbol", "X|MYB", "!platform_table_end"),
    *("^PLATFORM = GPL2", "#ID = probe", "!platform_table_begin", "ID|GB_ACC|Gene Symbol"),
    *("B|NM_2|BCR", "A|NM_1|ABL1", "!platform_table_end"),
    *("^SAMPLE = GSM1", "!sample_table_begin", "ID_REF|VALUE", "A|1.5", "!sample_table_end"),
)


def test_a_soft_family_is_read_to_the_end_of_its_platforms(tmp_path, write):
    path = tmp_path / "GSE1_family.soft.gz"
    path.write_bytes(gzip.compress(SOFT.encode() + b"A\t1\n" * 10**5)[:-20])
    assert list(bg.read(pd.DataFrame(COUNTS), SHEET, annotation=path).X) == ["A (ABL1)", "B (BCR)"]
    with pytest.raises(ValueError, match=r"SOFT file.*annotation="):
        bg.read(write(SOFT, "a.soft"))
    with pytest.raises(ValueError, match="cut off before !platform_table_end"):
        bg.read(pd.DataFrame(COUNTS), SHEET, annotation=write(SOFT.split("A\tNM")[0], "a.soft"))


RCC = "<Header>\nFileVersion,1.7\n</Header>\n\n<Code_Summary>\nName,Count\nA,3\n</Code_Summary>\n"
OTHERS = {
    "sample.RCC": RCC,
    "sample.txt": RCC,
    "array.CEL.gz": "[CEL]\nVersion=3\n",
    "filtered.h5": "\x89HDF\r\n",
    "values.json": '{\n "A": [1, 2],\n "B": [3, 4]\n}',
    "page.csv": "<!DOCTYPE html>\n<html>\n",
    "values.bin": "\x01\x00\x00\x02",
    "picture.png": "\x89PNG\r\n",
    "plate.txt": "well,a,b\nA1,1,2\nA2,3,4\n[End]\n",
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_format_that_is_not_read_says_so(write, name):
    with pytest.raises(ValueError, match="format that is not read") as error:
        bg.read(write(OTHERS[name], name, "latin-1"))
    assert "cut off" not in str(error.value)


def test_the_command_line_reads_folders_long_tables_and_several_sheets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = bg.simulate(n_samples=12, n_genes=8, n_informative=3, effect=3)
    bg.save_model(bg.NaiveBayes(3, calibrate=False).fit(made.X, made.y), "model.json")
    quantified(tmp_path / "runs", "{}/quant.sf", made.X.to_dict("index"))
    made.X.stack().rename_axis(["who", "what"]).rename("level").to_csv("long.csv")
    patients = pd.Series([f"P{i}" for i in range(12)], made.X.index, name="patient")
    patients.to_csv("samples.csv", index_label="sample")
    made.y.set_axis(patients).to_csv("patients.csv", header=["kind"])
    sheets = "--samples patients.csv --samples samples.csv --label kind"
    for source in ("runs", "long.csv --pivot who what level"):
        result = CliRunner().invoke(main, f"predict model.json {source} {sheets}")
        assert "12 of 12 are right" in result.stderr
    result = CliRunner().invoke(main, f"predict model.json runs {sheets} --out patients.csv")
    assert "would replace the input" in result.stderr


def test_the_gdc_counts_one_sample_in_six_ways(tmp_path):
    kinds = "unstranded|stranded_first|stranded_second|tpm_unstranded|fpkm_unstranded"
    for sample, genes in COUNTS.items():
        rows = [f"{gene}|{count}|1|2|3.5|4.5" for gene, count in genes.items()]
        text = tabs("# gene-model: v36", f"gene_id|{kinds}", "N_unmapped|9|9|9||", *rows)
        (path := tmp_path / f"{sample}.rna_seq.augmented_star_gene_counts.tsv").write_text(text)
    assert bg.read(tmp_path).X.to_dict("index") == COUNTS
    assert bg.read(path).X.to_dict("index") == {"S3": COUNTS["S3"]}


def test_dia_nn_names_its_rows_by_protein_group(write):
    table = proteins("/data/{}.mzML.dia").assign(**{"Protein IDs": "A;B", "Protein.Group": [*"AB"]})
    assert bg.read(write(table.to_csv(index=False)), SHEET).X.to_dict("index") == COUNTS


def test_a_long_table_may_repeat_a_value_and_hold_controls(write):
    path = write(OLINK + "S1,A,ofA,0.5,10,a\nblank,A,ofA,0.5,1,\nblank,A,ofA,0.5,2,\n,B,ofB,1,2,\n")
    with pytest.warns(UserWarning, match="Left out 2 samples"):
        assert bg.read(path, SHEET, symbol="").X.to_dict("index") == COUNTS


@pytest.mark.parametrize("turn", [False, True])
def test_the_row_numbers_of_a_sorted_and_filtered_frame_are_neither_ids_nor_values(write, turn):
    table = pd.DataFrame(COUNTS).rename_axis(index="gene", columns="sample")
    table = (table.T if turn else table).reset_index()
    table.index = [812, 5, 40][: len(table)]
    for source in (table, write(table.to_csv())):
        assert bg.read(source, SHEET, "class").X.to_dict("index") == COUNTS


def test_entrez_ids_are_no_row_numbers(write):
    path = write(",symbol,S1,S2,S3\n7157,TP53,1,2,3\n100507436,MICA,4,5,6\n")
    assert list(bg.read(path, SHEET).X) == ["7157 (TP53)", "100507436 (MICA)"]
