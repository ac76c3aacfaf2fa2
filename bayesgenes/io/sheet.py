"""The sample sheet: which of its columns has the ids, and how they match those of the matrix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, check_sample_ids
from bayesgenes.io.table import Table, as_text, find_name


def match(ids: Sequence[str], known: Iterable[str]) -> dict[str, str]:
    """Map ids to known ones: exactly; else, where that is unique, by case or by file name."""
    unclaimed = set(known) - {""}
    found = {id_: id_ for id_ in ids if id_ in unclaimed}
    for reduce in (str.casefold, lambda id_: vocabulary.sample_of_file(id_).casefold()):
        if unclaimed := unclaimed - set(found.values()):
            ours, theirs = ({id_: reduce(id_) for id_ in s} for s in ({*ids} - {*found}, unclaimed))
            counts = Counter([*ours.values(), *theirs.values()])
            partners = {key: id_ for id_, key in theirs.items() if counts[key] == 2}
            found |= {id_: partners[key] for id_, key in ours.items() if key in partners}
    return found


def _loosely(id_: str) -> str:
    id_ = re.sub(r"(?<=\d)\.0$", "", unicodedata.normalize("NFKC", id_))
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", ".", id_.casefold()).strip("."))


class Sheet:
    """A table of samples, with the columns that could hold their ids in order of preference."""

    def __init__(self, table: Table, id_column: str | int | None, covariates: list[str]) -> None:
        self.table, self.covariates = table, covariates
        named = sorted(table.called((*vocabulary.SAMPLE_ID_COLUMNS, "id")))
        # Other columns of numbers are left out: ages would match numbered genes.
        likely = dict.fromkeys([*named, 0, *filter(table.is_id_like, table.text_columns)])
        labels = find_name(table.header, table.dialect.expect)
        self.candidates = [column for column in likely if column != labels] or [0]
        if id_column is not None:
            self.candidates = [table.find(id_column, "sample_id")]
        # The name of the column of patients, if the rows are patients rather than samples.
        is_patient = table.keys[first := self.candidates[0]] in vocabulary.PATIENT_COLUMNS
        self.patient = table.header[first] if is_patient and table.is_unique(first) else None

    def best(self, ids: Sequence[str]) -> tuple[int, dict[str, str]]:
        """Return the column that matches most of ``ids``, and the matches."""
        found = {}
        for column in self.candidates:
            found[column] = match(ids, self.table.text(column))
            if len(found[column]) >= min(len(ids), len(self.table.rows)):
                break
        return max(found.items(), key=lambda item: len(item[1]))

    def find(self, ids: Sequence[str]) -> dict[str, str]:
        """Match samples by their ids, or else by the patient's id that theirs begin with."""
        if (found := self.best(ids)[1]) or self.patient is None:
            return found
        patients = {id_ for id_ in self.table.text(self.candidates[0]) if re.search(r"\D", id_)}
        starts = ((id_, id_[: mark.start()]) for id_ in ids for mark in re.finditer(r"[\W_]", id_))
        return {id_: start for id_, start in starts if start in patients}

    def has_copy(self, name: str, cells: Sequence[str]) -> bool:
        """Tell a copy of a column from a gene: ESR1 has more values than the ESR1 status has."""
        ours = self.table.text(self.table.find(name, "samples"))
        return name in self.covariates or len(set(cells)) <= len(set(ours))

    def refuse_respellings(self, name: str, ids: Iterable[str], known: Any = None) -> None:
        """Stop at unmatched ids that look like ``known`` ones, changed by R or a spreadsheet."""
        known = chain(*map(self.table.text, self.candidates)) if known is None else known
        ours = {_loosely(id_): id_ for id_ in known if id_}
        if pairs := [(id_, ours[key]) for id_ in ids if id_ and (key := _loosely(id_)) in ours]:
            raise ValueError(
                f"Sample ids are spelt differently: {name} has {pairs[0][0]!r} where "
                f"{self.table.name} has {pairs[0][1]!r} ({len(pairs):,} in all). R changes ids "
                "unless check.names=FALSE, and spreadsheets drop leading zeros. Make them agree."
            )

    def no_match(self, name: str, *axes: Sequence[str]) -> ValueError:
        """Explain why none of a matrix's ids is in the sheet."""
        self.refuse_respellings(name, chain(*axes))
        table, column = self.table, self.candidates[0]
        return ValueError(
            f"No sample id of {table.name} is in {name}. Its column {table.titles[column]!r} has "
            f"{name_some(table.text(column), 3)}; {name} has "
            f"{' and '.join(name_some(ids, 3) for ids in axes)}. Mend one, or use sample_id=."
        )

    def join(self, contents: Contents, group: str | None) -> None:
        """Add the sheet's columns to the samples, by id, and keep the samples that are in both."""
        table, ids = self.table, list(contents.samples.index)
        column, found = self.best(ids)
        if by_patient := not found and self.patient is not None:
            found = self.find(ids)
            if (own := find_name(list(map(str, contents.samples)), self.patient)) is not None:
                theirs = list(map(as_text, contents.samples.iloc[:, own]))
                same = match(theirs, table.text(column))
                found = {id_: same[p] for id_, p in zip(ids, theirs, strict=True) if p in same}
        if not found:
            raise self.no_match(contents.name, ids)
        known, taken = table.text(column), set(found.values())
        rows = [row for row, id_ in enumerate(known) if id_ in taken]
        check_sample_ids(table.name, [known[row] for row in rows], lambda i: table.place(rows[i]))
        absent = [id_ for id_ in known if id_ and id_ not in taken]
        unlisted = [id_ for id_ in ids if id_ not in found]
        self.refuse_respellings(contents.name, unlisted, absent)

        left_out, noun = "Left out {{}} of {}: not in {}.", "patient" if by_patient else "sample"
        contents.note(left_out.format(table.name, contents.name), absent, noun)
        contents.note(left_out.format(contents.name, table.name), unlisted, "sample", aloud=True)
        contents.drop_samples(contents.samples.index.isin(unlisted))
        if by_patient:
            contents.group = self.patient if len(taken) < len(found) else None
            grouped = ", who is also the group unless another is named" * bool(contents.group)
            contents.notes.append(f"Joined {table.name} to the samples by patient{grouped}.")
        else:
            renamed = [f"{id_} = {found[id_]}" for id_ in ids if found.get(id_, id_) != id_]
            contents.note("Matched {} by letter case or file name.", renamed, "id")
        keeps_ids = by_patient or find_name(table.header, group) == column
        own, row_of = contents.samples, {known[row]: row for row in rows}
        listed = table.frame([column] * (not keeps_ids)).take([row_of[found[i]] for i in own.index])
        listed.index = own.index = own.index if by_patient else own.index.map(found.get)
        kept = [name for name in own if name not in listed]
        contents.samples = pd.concat([listed, own[kept]], axis=1) if kept else listed
