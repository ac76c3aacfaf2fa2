"""What the usual column names and ids of expression tables mean."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesgenes._helpers.arrays import Mask


def key(name: str) -> str:
    """Reduce a name to its letters and digits, so that 'Gene ID' and 'gene_id' are one."""
    return name.casefold() if name.isalnum() else re.sub(r"[\W_]+", "", name.casefold())


def are(names: Sequence[str] | pa.ChunkedArray, pattern: str) -> Mask:
    """Mark the names that match a pattern as a whole."""
    cells = names if isinstance(names, pa.ChunkedArray) else pa.array(names, pa.string())
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False), bool)


def sample_of_file(path: str) -> str:
    """Return the sample in the path of its reads or counts, or in the name of MaxQuant's column.

    >>> list(map(sample_of_file, ["bam/S1.sorted.bam", "S2/quant.sf", "LFQ intensity S3"]))
    ['S1', 'S2', 'S3']
    """
    found = ("." in path and _FILE.fullmatch(path)) or _RUN.fullmatch(path)
    return found[found.lastindex or 0] if found else path


_keys = str.split
MISSING = frozenset(["", *_keys("NA na N/A n/a #N/A <NA> NaN nan NAN null NULL None")])
# qPCR's word for no amplification. In a sample sheet it may well be a class.
NO_VALUE = MISSING | {"Undetermined", "undetermined", "UNDETERMINED"}
# What is missing among names. A treatment may be "None", and a genotype "null".
NO_NAME = MISSING - {"None", "null", "NULL"}

# In order of preference.
SYMBOL_COLUMNS = _keys(
    "symbol genesymbol genesymbols hgncsymbol mgisymbol prgenesymbol externalgenename genename "
    "hugosymbol featurename"
)
GENE_ID_COLUMNS = _keys(
    "gene genes geneid geneids probe probes probeid probeset probesetid idref feature featureid "
    "transcript transcriptid targetid trackingid ensembl ensemblid ensemblgeneid entrez entrezid "
    "entrezgeneid mirna protein proteinid"
)
GENE_ID_COLUMNS += SYMBOL_COLUMNS
SAMPLE_ID_COLUMNS = _keys(
    "sample samples sampleid samplename array arrayid run geoaccession barcode"
)
ID_COLUMNS = (*GENE_ID_COLUMNS, *SAMPLE_ID_COLUMNS, "id", "name", "index")

PATIENT_COLUMNS = _keys("patient patientid subject subjectid donor donorid bcrpatientbarcode")
# The genes and the values of a long table, each in order of preference.
LONG_GENES = ["olinkid", "proteingroup", *GENE_ID_COLUMNS]
LONG_GENES += _keys("assay target targetname detector analyte")
LONG_VALUES = _keys("npx pgmaxlfq value count counts expression intensity abundance ct cq tpm")

# The id columns of MaxQuant and DIA-NN, and the kinds of column that they write for each sample.
PROTEIN_GROUPS = _keys("proteingroup proteinids majorityproteinids")
RUNS = (
    "(?i:LFQ.intensity.(.+))",
    "(?i:Reporter.intensity.corrected.(.+))",
    "(?i:Intensity.(.+))",
    r"(?i:.+\.(?:d|raw|wiff|mzml|dia))",
)
_RUN = re.compile("|".join(RUNS[:-1]))
_FILE = re.compile(
    r"(?i)(?:.*?[/\\])??([^/\\]+?)(?:[._/](?:sorted|out|dedup|markdup|quant|abundance|genes|isoforms"
    r"|htseq|salmon|kallisto|counts?|mzml|rna_seq|augmented_star_gene_counts)"
    r"|[._/]?(?:Aligned|sortedByCoord|ReadsPerGene))*"
    r"\.(?:bam|sam|cram|cel|d|raw|wiff|mzml|dia|sf|[ct]sv|tab|txt|results|counts?|htseq)(?:\.gz)?"
)
# The rows in which htseq-count and STAR count the reads that belong to no gene.
_HTSEQ = _keys("no_feature ambiguous too_low_aQual not_aligned alignment_not_unique")
SUMMARIES = {*_HTSEQ, *(f"__{name}" for name in _HTSEQ)}
SUMMARIES |= {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"}

# MaxQuant puts "+" in these for decoys, contaminants and proteins seen only by a modified site.
FLAG_COLUMNS = _keys("reverse decoy contaminant potentialcontaminant onlyidentifiedbysite")

# Columns that may hold numbers (or nothing) and yet are not samples. featureCounts writes the
# first five, and cluster programs the last.
GENE_ANNOTATION = GENE_ID_COLUMNS + _keys(
    "chr start end strand length chrom chromosome seqnames stop position width genelength "
    "effectivelength gc gccontent description annotation biotype genetype total sum mean average "
    "basemean logfc log2foldchange pvalue padj fdr gweight"
)
GENE_ANNOTATION += FLAG_COLUMNS
# Columns that may hold numbers (or nothing) and yet are not genes.
SAMPLE_ANNOTATION = SAMPLE_ID_COLUMNS + _keys(
    "id class label group condition outcome status batch plate lane replicate patient patientid "
    "subject subjectid donor age sex gender stage grade time survival weight bmi dose total"
)

# Ids that can only be genes: Ensembl, Affymetrix, Illumina, Agilent, RefSeq, microRNAs, and a
# few symbols that nearly every panel has.
GENE_ID = (
    r"ENS[A-Z]*[GT]\d{11}(\.\d+)?|.+_at|ILMN_\d+|A_\d\d_P\d+|[NX][MR]_\d{6,}(\.\d+)?"
    r"|([a-z]{3}-)?(miR|let)-\d.*|(?i:ACTB|GAPDH|TP53|EGFR|MYC|BRCA1|ESR1)"
)
# Ids that can only be samples: GEO, the sequence archives, TCGA, and files of arrays or reads.
SAMPLE_ID = r"GSM\d+.*|[SED]R[RXS]\d{5,}.*|TCGA[-.].+|.+\.(?i:cel|bam)(\.gz)?"

_MONTH = "(jan|feb|mar|m[äa]rz?|mrz|apr|may|jun|jul|aug|sept?|oct|okt|nov|dec|dez)"
# What a spreadsheet makes of MARCH1 or SEPT2. The hyphen tells Sep-02 from the symbol SEP2.
DATE = (
    rf"(?i)\d\d?(-|\. ?| ){_MONTH}(-\d\d(\d\d)?)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?"
    r"|\d\d?[/.]\d\d?[/.]\d{4}"
)

# Suffixes of formats that are not read, and what to do instead.
NOT_READ = {
    ".rcc .cel .idat .gpr .adat .fcs": "Export a table of all samples from its software.",
    ".bam .sam .cram .fastq .fq .mzml .vcf": "Quantify each gene first, and read those tables.",
    ".h5 .hdf5 .loom .h5seurat .gctx": "Load it with scanpy, say, and pass the AnnData or table.",
    ".zip .tar .tgz .7z .rar": "Unpack it first.",
    ".gtf .gff .gff3 .sav .dta .sas7bdat .feather .qs .pkl .npy .npz .pdf .docx": "Save it as CSV.",
}
