"""What the usual column names and ids of expression tables mean."""

import re


def key(name: str) -> str:
    """Reduce a name to its letters and digits, so that 'Gene ID' and 'gene_id' are one."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _keys(names: str) -> tuple[str, ...]:
    return tuple(names.split())


# In order of preference.
SYMBOL_COLUMNS = _keys(
    "symbol genesymbol genesymbols hgncsymbol mgisymbol prgenesymbol externalgenename genename "
    "hugosymbol featurename"
)
GENE_ID_COLUMNS = SYMBOL_COLUMNS + _keys(
    "gene genes geneid geneids probe probes probeid probeset probesetid idref feature featureid "
    "transcript transcriptid targetid trackingid ensembl ensemblid ensemblgeneid entrez entrezid "
    "entrezgeneid mirna protein proteinid"
)
SAMPLE_ID_COLUMNS = _keys(
    "sample samples sampleid samplename array arrayid run geoaccession barcode"
)
ID_COLUMNS = (*GENE_ID_COLUMNS, *SAMPLE_ID_COLUMNS, "id", "name", "index")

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
GENE_ID = re.compile(
    r"ENS[A-Z]*[GT]\d{11}(\.\d+)?|.+_at|ILMN_\d+|A_\d\d_P\d+|[NX][MR]_\d{6,}(\.\d+)?"
    r"|([a-z]{3}-)?(miR|let)-\d.*|(?i:ACTB|GAPDH|TP53|EGFR|MYC|BRCA1|ESR1)"
)
# Ids that can only be samples: GEO, the sequence archives, TCGA, and files of arrays or reads.
SAMPLE_ID = re.compile(r"GSM\d+.*|[SED]R[RXS]\d{5,}.*|TCGA[-.].+|.+\.(?i:cel|bam)(\.gz)?")

_MONTH = "(jan|feb|mar|m[äa]rz?|mrz|apr|may|jun|jul|aug|sept?|oct|okt|nov|dec|dez)"
# What a spreadsheet makes of MARCH1 or SEPT2. The hyphen tells Sep-02 from the symbol SEP2.
DATE = re.compile(
    rf"\d\d?(-|\. ?| ){_MONTH}(-\d\d(\d\d)?)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?"
    r"|\d\d?[/.]\d\d?[/.]\d{4}",
    re.IGNORECASE,
)
