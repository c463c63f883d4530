"""From a genome's records to its islands."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from sojourn.common.arrays import Array, batches
from sojourn.errors import DataError
from sojourn.files.bed import Interval
from sojourn.files.fasta import Record
from sojourn.model import HMM
from sojourn.tasks.arguments import each_record
from sojourn.tasks.islands.decoder import Contigs, Decoder
from sojourn.tasks.islands.definition import Definition
from sojourn.tasks.islands.models import durbin_model

_BATCH = 1 << 22  # bases


def find_islands(
    records: Iterable[Record],
    model: HMM | None = None,
    definition: Definition | None = None,
    on_decoded: Callable[[str, float], None] = lambda name, share: None,
) -> Iterator[Interval]:
    """The CpG islands in a genome, in order, each named for its number of CpGs.

    Args:
        records: Such as `sojourn.files.fasta.read_records` gives. No two may have the same name.
        model: Any model that emits A, C, G and T; by default `durbin_model()`. Its islands are the states
            whose names end in "+" or begin with "island", or else the one richest in C and G.
        definition: What a stay of the Viterbi path in those states must meet; by default `Definition()`.
        on_decoded: Called now and then with a record's name and the share of it that is decoded. Short
            records are decoded together, under the name of the last.

    Returns:
        An iterator of intervals, which reads the records as it goes.

    Examples:
        >>> from sojourn.files.fasta import Record
        >>> sea, island = b"TATAATGTCATTAAGATTCA" * 30, b"CGGCGCCGAGCCCGGGCTCG" * 20
        >>> list(find_islands([Record("demo", sea + island + sea)]))
        [Interval(record='demo', start=600, stop=1000, name='CpG:100')]
    """
    decoder, definition = Decoder(model or durbin_model()), definition or Definition()
    for batch in batches(_uniquely_named(each_record(records)), _BATCH):
        for record, stays in zip(batch, _stays_of(batch, decoder, on_decoded), strict=True):
            yield from _qualified(record, stays, definition)


def _stays_of(batch: list[Record], decoder: Decoder, on_decoded: Callable[[str, float], None]) -> list[Array]:
    """Each record's stays. Short records are decoded together, with a gap between each and the next."""
    is_turned = [record.is_second_strand() for record in batch]
    # No copy of the letters outlives this line, as a long record leaves room only for its bases and its path.
    contigs = Contigs.of(_joined(batch, is_turned))
    stays = decoder.stays(contigs, partial(on_decoded, batch[-1].name))
    offsets = np.cumsum([0, *(len(record) + 1 for record in batch[:-1])])
    by_record = np.split(stays, stays[:, 0].searchsorted(offsets[1:]))
    return [
        len(record) - (own - offset)[::-1, ::-1] if turn else own - offset
        for record, turn, own, offset in zip(batch, is_turned, by_record, offsets, strict=True)
    ]


def _joined(batch: list[Record], is_turned: list[bool]) -> Record:
    strands = [
        record.reverse_complement() if turn else record for record, turn in zip(batch, is_turned, strict=True)
    ]
    return Record("", b"N".join(strand.letters for strand in strands))


def _uniquely_named(records: Iterable[Record]) -> Iterator[Record]:
    names = set()
    for record in records:
        if record.name in names:
            raise DataError(f"two records are named {record.name!r}, so a BED file could not tell them apart")
        names.add(record.name)
        yield record


def _qualified(record: Record, stays: Array, definition: Definition) -> Iterator[Interval]:
    """The parts of the stays that meet the definition."""
    # A record without capitals is written in lower case, not masked from end to end.
    is_masked = not definition.ignore_case and any(base in record.letters for base in b"ACGT")
    for begin, end in stays.tolist():
        letters = record.letters[begin:end]
        for start, stop, n_cpgs in definition.islands_in(letters if is_masked else letters.upper()):
            yield Interval(record.name, begin + start, begin + stop, f"CpG:{n_cpgs}")
