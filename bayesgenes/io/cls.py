"""GenePattern's CLS: one class for each sample of a matrix, with no ids."""

import re
import warnings

from bayesgenes._helpers.results import name_some


def is_cls(lines: list[str]) -> bool:
    """Recognise the opening lines of either kind, categorical or continuous."""
    opening = "\n".join(line.strip() for line in lines[:3] if line.strip())
    return re.match(r"#\s*numeric(\n|$)|\d+\s+\d+\s+1\n#", opening, re.IGNORECASE) is not None


def read_labels(name: str, lines: list[str]) -> list[str]:
    """Return the class names, in the order of the samples."""
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    if re.fullmatch(r"#\s*numeric", first, re.IGNORECASE):
        raise ValueError(
            f"{name} is a continuous (#numeric) CLS file: it holds measurements, not classes. Use "
            "a categorical CLS file or a sample sheet."
        )
    if not re.fullmatch(r"\d+\s+\d+(\s+1)?", first) or not rest:
        raise ValueError(
            f"{name}, line 1: a CLS file opens with its numbers of samples and classes, such as "
            f"'38 2 1', and goes on with the labels; got {first[:60]!r}."
        )
    n_samples, n_classes = map(int, first.split()[:2])
    names = rest.pop(0)[1:].split() if rest[0].startswith("#") else None
    labels = " ".join(rest).split()
    if len(labels) != n_samples:
        raise ValueError(f"{name} declares {n_samples:,} samples but has {len(labels):,} labels.")
    used = list(dict.fromkeys(labels))
    if names is None and len(used) == n_classes:
        return labels
    names = used if names is None else names
    if len(names) != n_classes or len(used) > n_classes:
        raise ValueError(
            f"{name} declares {n_classes} classes, but names {name_some(names)} and uses the "
            f"labels {name_some(used)}. A class name cannot contain spaces."
        )
    meaning = _meaning(name, used, names)
    return [meaning[label] for label in labels]


def _meaning(name: str, used: list[str], names: list[str]) -> dict[str, str]:
    """Map labels to names: as they are, as codes from 0 or 1, or in order of appearance."""
    # Codes from 0 are what the format specifies, even where the names are the same numbers.
    codes = [str(code) for code in range(len(names))]
    is_coded = "0" in used and set(used) <= set(codes) and names != codes
    if set(used) <= set(names) and not is_coded:
        return {label: label for label in used}
    by_appearance = dict(zip(used, names, strict=False))
    for start in (0, 1):
        by_code = {str(code): class_ for code, class_ in enumerate(names, start)}
        if set(used) <= set(by_code):
            if any(by_code[label] != by_appearance[label] for label in used):
                warnings.warn(
                    f"The codes in {name} do not first appear in rising order. They were read as "
                    f"{by_code}; GSEA would read {by_appearance}. To leave no doubt, write the "
                    "class names instead of codes.",
                    stacklevel=2,
                )
            return by_code
    by_case = {class_.casefold(): class_ for class_ in names}
    if all(label.casefold() in by_case for label in used):
        return {label: by_case[label.casefold()] for label in used}
    return by_appearance
