"""The options of ``read`` that the readers of single formats need."""

from dataclasses import dataclass, field

from bayesgenes.data.symbols import KnownGenes


@dataclass(frozen=True)
class Dialect:
    """How a file is written. See ``read`` for the meaning of each field."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    skip_lines: int = 0
    worksheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"separator must be one character; got {self.separator!r}.")
        if self.skip_lines < 0:
            raise ValueError(f"skip_lines must not be negative; got {self.skip_lines!r}.")

    @property
    def is_plain(self) -> bool:
        """Whether a cell such as 1.234 or -999 can only be that number."""
        has_points = self.decimal == "." if self.decimal else self.separator != ";"
        return has_points and not self.missing


@dataclass(frozen=True)
class Layout:
    """Where the ids and values of a table are. See ``read`` for the meaning of each field."""

    samples_in: str | None = None
    id_column: str | int | None = None
    header_labels: bool = False
    known_genes: KnownGenes = field(default_factory=KnownGenes)
    metadata: tuple[str, ...] = ()
    # The label, group, batch and covariates, where the sample sheet does not have them.
    wanted: tuple[str, ...] = ()
    pivot: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.samples_in not in (None, "rows", "columns"):
            raise ValueError(f"samples_in must be 'rows' or 'columns'; got {self.samples_in!r}.")
        if self.header_labels and self.samples_in == "rows":
            raise ValueError("header_labels=True needs samples in columns; got samples_in='rows'.")
        if self.pivot and not len(self.pivot) == len(set(self.pivot)) == 3:
            raise ValueError(
                f"pivot must name columns of samples, genes and values; got {self.pivot}."
            )

    def require(self, kind: str, samples_in: str) -> None:
        """Refuse options that a format with a fixed layout would ignore."""
        if self.samples_in not in (None, samples_in):
            raise ValueError(
                f"{kind} has samples in {samples_in}; got samples_in={self.samples_in!r}."
            )
        for option in ("id_column", "header_labels", "metadata", "pivot"):
            if getattr(self, option):
                raise ValueError(f"{kind} has a fixed layout, so {option}= does not apply to it.")
