"""From a genome's records to its islands."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import DataError
from sojourn.files.bed import Interval
from sojourn.files.fasta import Record
from sojourn.model import HMM
from sojourn.tasks.islands.arguments import each_record
from sojourn.tasks.islands.decoder import Decoder
from sojourn.tasks.islands.definition import Definition
from sojourn.tasks.islands.models import durbin_model

_BATCH = 1 << 22  # bases


def find_islands(
    records: Iterable[Record],
    model: HMM | None = None,
    definition: Definition | None = None,
    on_decoded: Callable[[str, float], None] = lambda name, share: None,
) -> Iterator[Interval]:
    """The islands in order, each named for its number of CpGs. `on_decoded` is told of progress."""
    decoder, definition = Decoder(model or durbin_model()), definition or Definition()
    for batch in _batches(each_record(records)):
        for record, stays in zip(batch, _stays_of(batch, decoder, on_decoded), strict=True):
            yield from _qualified(record, stays, definition)


def _stays_of(batch: list[Record], decoder: Decoder, on_decoded: Callable[[str, float], None]) -> list[Array]:
    """Each record's stays. Short records are decoded together, with a gap between each and the next."""
    is_turned = list(map(_is_second_strand, batch))
    strands = (r.reverse_complement() if turn else r for r, turn in zip(batch, is_turned, strict=True))
    joined = Record(batch[-1].name, b"N".join([strand.letters for strand in strands]))
    stays = decoder.stays(joined, partial(on_decoded, joined.name))
    offsets = np.cumsum([0, *(len(record) + 1 for record in batch[:-1])])
    owned = np.split(stays, stays[:, 0].searchsorted(offsets[1:]))
    return [
        len(record) - (own - offset)[::-1, ::-1] if turn else own - offset
        for record, turn, own, offset in zip(batch, is_turned, owned, offsets, strict=True)
    ]


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size, names = [], 0, set()
    for record in records:
        if record.name in names:
            raise DataError(f"two records are named {record.name!r}, so a BED file could not tell them apart")
        names.add(record.name)
        batch.append(record)
        if (size := size + len(record)) >= _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _is_second_strand(record: Record) -> bool:
    """Whether the other strand comes first in the alphabet.

    The first is always the one decoded, so that even ties and rounding fall alike for a reverse complement.
    """
    for rows in slices(len(record), 4096):
        mirrored = record.part(len(record) - rows.stop, len(record) - rows.start).reverse_complement()
        ours, theirs = record.part(rows.start, rows.stop).bases().tobytes(), mirrored.bases().tobytes()
        if ours != theirs:
            return ours > theirs
    return False


def _qualified(record: Record, stays: Array, definition: Definition) -> Iterator[Interval]:
    # A record without capitals is written in lower case, not masked from end to end.
    is_masked = not definition.ignore_case and any(base in record.letters for base in b"ACGT")
    for begin, end in stays.tolist():
        letters = record.letters[begin:end]
        for start, stop, n_cpgs in definition.islands_in(letters if is_masked else letters.upper()):
            yield Interval(record.name, begin + start, begin + stop, f"CpG:{n_cpgs}")
