"""The sample sheet: which of its columns has the ids, and how they match those of the matrix."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, check_sample_ids, counted
from bayesgenes.io.table import Table, as_text, find_name


def match(ids: Sequence[str], known: Iterable[str]) -> dict[str, str]:
    """Map ids to known ones: exactly; else, where that is unique, by case or by file name."""
    unclaimed = set(known) - {""}
    found = {id_: id_ for id_ in ids if id_ in unclaimed}
    for reduce in (str.casefold, lambda id_: vocabulary.sample_of_file(id_).casefold()):
        unclaimed -= set(found.values())
        if not unclaimed:
            break
        theirs = _unique_by(reduce, unclaimed)
        ours = _unique_by(reduce, {id_ for id_ in ids if id_ not in found})
        found |= {id_: theirs[key] for key, id_ in ours.items() if key in theirs}
    return found


def _unique_by(reduce: Callable[[str], str], ids: set[str]) -> dict[str, str]:
    keys = {id_: reduce(id_) for id_ in ids}
    counts = Counter(keys.values())
    return {key: id_ for id_, key in keys.items() if counts[key] == 1}


def _refuse_respellings(name: str, ids: Iterable[str], sheet: str, known: Iterable[str]) -> None:
    """Stop at unmatched ids that look like one id, changed by R or by a spreadsheet."""
    theirs = {_loosely(id_): id_ for id_ in known if id_}
    pairs = [(id_, theirs[key]) for id_ in ids if id_ and (key := _loosely(id_)) in theirs]
    if pairs:
        raise ValueError(
            f"Sample ids are spelt differently: {name} has {pairs[0][0]!r} where {sheet} has "
            f"{pairs[0][1]!r} ({len(pairs):,} in all). R turns punctuation into dots and puts X "
            "before digits, unless check.names=FALSE; spreadsheets drop leading zeros. Make the "
            "two files agree."
        )


def _loosely(id_: str) -> str:
    id_ = re.sub(r"(?<=\d)\.0$", "", unicodedata.normalize("NFKC", id_))
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", ".", id_.casefold()).strip("."))


def is_id_like(cells: Sequence[str]) -> bool:
    """Tell ids, of which a few may be repeated by mistake, from categories."""
    return 2 * len(set(cells)) > len(cells)


class Sheet:
    """A table of samples, with the columns that could hold their ids in order of preference."""

    def __init__(
        self, table: Table, id_column: str | int | None, label: str | None, covariates: list[str]
    ) -> None:
        self.table, self.covariates = table, covariates
        named = sorted(table.called((*vocabulary.SAMPLE_ID_COLUMNS, "id")))
        # Other columns of numbers are left out: ages would match numbered genes.
        others = [0, *(c for c in table.text_columns if is_id_like(table.text(c)))]
        labels = find_name(table.header, label) if label else None
        self.candidates = [c for c in dict.fromkeys([*named, *others]) if c != labels] or [0]
        if id_column is not None:
            self.candidates = [table.find(id_column, "sample_id")]
        # The name of the column of patients, if the rows are patients rather than samples.
        first = self.candidates[0]
        is_patient = table.keys[first] in vocabulary.PATIENT_COLUMNS
        self.patient = table.header[first] if is_patient and table.is_unique(first) else None

    def best(self, ids: Sequence[str]) -> tuple[int, dict[str, str]]:
        """Return the column that matches most of ``ids``, and the matches."""
        best: tuple[int, dict[str, str]] = self.candidates[0], {}
        for column in self.candidates:
            known = self.table.text(column)
            found = match(ids, known)
            if len(found) > len(best[1]):
                best = column, found
            if len(found) >= min(len(ids), len(known)):
                break
        return best

    def find(self, ids: Sequence[str]) -> dict[str, str]:
        """Match samples by their ids, or else by the patient's id that theirs begin with."""
        if (found := self.best(ids)[1]) or self.patient is None:
            return found
        patients = {id_ for id_ in self.table.text(self.candidates[0]) if not id_.isdecimal()} - {
            ""
        }
        starts = ((id_, id_[: mark.start()]) for id_ in ids for mark in re.finditer(r"[\W_]", id_))
        return {id_: start for id_, start in starts if start in patients}

    def has_copy(self, name: str, cells: Sequence[str]) -> bool:
        """Tell a copy of one of the sheet's columns from a gene of the same name.

        A gene such as ESR1 has more distinct values than the sheet's ESR1 status.
        """
        column = find_name(self.table.header, name) if name else None
        return column is not None and (
            name in self.covariates or len(set(cells)) <= len(set(self.table.text(column)))
        )

    def refuse_respellings(self, name: str, ids: Sequence[str]) -> None:
        """Stop if ids that are not in the sheet would be, but for their spelling."""
        for column in self.candidates:
            _refuse_respellings(name, ids, self.table.name, self.table.text(column))

    def no_match(self, name: str, *axes: Sequence[str]) -> ValueError:
        """Explain why none of a matrix's ids is in the sheet."""
        for ids in axes:
            self.refuse_respellings(name, ids)
        column = self.candidates[0]
        return ValueError(
            f"No sample id of {self.table.name} is in {name}. Its column "
            f"{self.table.title(column)!r} has {name_some(self.table.text(column), 3)}; {name} has "
            f"{' and '.join(name_some(ids, 3) for ids in axes)}. Make them agree, or name the "
            "sheet's column of ids with sample_id=."
        )

    def join(self, contents: Contents, group: str | None) -> None:
        """Add the sheet's columns to the samples, by id, and keep the samples that are in both."""
        table, ids = self.table, list(contents.samples.index)
        column, found = self.best(ids)
        if by_patient := not found and self.patient is not None:
            column, found = self.candidates[0], self.find(ids)
            own = find_name(list(map(str, contents.samples)), table.header[column])
            if own is not None:
                theirs = list(map(as_text, contents.samples.iloc[:, own]))
                same = match(theirs, table.text(column))
                found = {id_: same[p] for id_, p in zip(ids, theirs, strict=True) if p in same}
        if not found:
            raise self.no_match(contents.name, ids)
        known, taken = table.text(column), set(found.values())
        rows = [row for row, id_ in enumerate(known) if id_ in taken]
        check_sample_ids(table.name, [known[row] for row in rows], lambda i: table.place(rows[i]))
        unlisted = [id_ for id_ in ids if id_ not in found]
        absent = [id_ for id_ in known if id_ and id_ not in taken]
        _refuse_respellings(contents.name, unlisted, table.name, absent)

        if absent:
            left_out = counted(absent, "patient" if by_patient else "sample")
            contents.notes.append(f"Left out {left_out} of {table.name}: not in {contents.name}.")
        if unlisted:
            note = (
                f"Left out {counted(unlisted, 'sample')} of {contents.name}: not in {table.name}."
            )
            contents.notes.append(note)
            warnings.warn(note, stacklevel=3)
        if by_patient:
            contents.group = table.header[column] if len(taken) < len(found) else None
            grouped = ", who is also the group unless another is named" * bool(contents.group)
            contents.notes.append(f"Joined {table.name} to the samples by patient{grouped}.")
        elif renamed := [f"{id_} = {found[id_]}" for id_ in ids if found.get(id_, id_) != id_]:
            contents.notes.append(f"Matched {counted(renamed, 'id')} by letter case or file name.")
        contents.take(contents.samples.index.isin(list(found)))
        keeps_ids = by_patient or (group is not None and find_name(table.header, group) == column)
        listed = table.frame([c for c in range(len(table.header)) if c != column or keeps_ids])
        listed = listed.set_axis(known).iloc[rows].loc[contents.samples.index.map(found)]
        listed.index = contents.samples.index if by_patient else listed.index
        kept = contents.samples.set_axis(listed.index).drop(columns=listed, errors="ignore")
        contents.samples = pd.concat([listed, kept], axis=1)
