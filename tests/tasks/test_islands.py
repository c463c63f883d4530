import csv
import threading
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.files.bed import Interval, read_bed
from sojourn.files.fasta import Record, read_records
from sojourn.tasks.islands import (
    Definition,
    compare,
    decoder,
    durbin_model,
    find_islands,
    finding,
    island_model,
    models,
    train,
)

SEA, ISLAND = b"TATAATGTCATTAAGATTCA" * 30, b"CGGCGCCGAGCCCGGGCTCG" * 20  # 600 and 400 bases
ONE = SEA + ISLAND + SEA

PIECES = st.sampled_from(
    [SEA, ISLAND, ISLAND[:150], ISLAND.lower(), b"N", b"N" * 99, b"RYK", b"cg", b"A", b"G"]
)
SEQUENCES = st.lists(PIECES, min_size=1, max_size=12).map(b"".join)


def spans(letters, *settings):
    return [(island.start, island.stop) for island in find_islands([Record("a", letters)], *settings)]


def mirrored(found, length):
    return [(length - stop, length - start) for start, stop in reversed(found)]


@pytest.fixture(scope="module")
def simulated():
    """A record, and its true islands."""
    inside, outside = (models._pairs(np.array(t)) for t in (models.DURBIN_INSIDE, models.DURBIN_OUTSIDE))
    model = island_model(inside, outside, 2e-4, 1e-3)
    states = model.sample(300_000, seed=1)[1]
    edges = np.flatnonzero(np.diff(states < 4, prepend=False, append=False)).reshape(-1, 2).tolist()
    letters = np.frombuffer(b"ACGTACGT", np.uint8)[states].tobytes()
    return Record("a", letters), [Interval("a", *edge) for edge in edges], model


def test_an_island_is_zero_based_and_half_open():
    assert list(find_islands([Record("a", ONE)])) == [Interval("a", 600, 1000, "CpG:100")]
    assert spans(ISLAND) == [(0, 400)]


@pytest.mark.parametrize(
    "letters", [b"A", b"N", b"N" * 500, b"R" * 5000, SEA, SEA + ISLAND[:180] + SEA], ids=len
)
def test_some_records_have_none(letters):
    assert spans(letters) == []


@pytest.mark.parametrize("gap", [b"N", b"n" * 10, b"N" * 5000], ids=len)
def test_no_island_spans_a_gap(gap):
    assert spans(SEA + ISLAND + gap + ISLAND + SEA) == [(600, 1000), (1000 + len(gap), 1400 + len(gap))]


def test_ambiguous_bases_do_not_break_an_island():
    assert spans(SEA + ISLAND + b"RYSw" + ISLAND + SEA) == [(600, 1404)]


def test_repeats_are_left_out_only_where_case_marks_them():
    repeat = SEA + ISLAND.lower() + SEA
    assert spans(repeat) == []
    assert spans(repeat, None, Definition(ignore_case=True)) == [(600, 1000)]
    assert spans(ONE.lower() + b"NNN") == [(600, 1000)]


def test_a_long_repeat_cuts_an_island_and_a_short_one_does_not():
    assert spans(ISLAND + ISLAND[:99].lower() + ISLAND) == [(0, 899)]
    assert spans(ISLAND + ISLAND[:100].lower() + ISLAND) == [(0, 400), (500, 900)]


def test_each_part_of_the_definition_holds_at_its_edge():
    assert (ISLAND.count(b"C"), ISLAND.count(b"G")) == (180, 180)
    ratio = 100 * 400 / 180**2
    assert list(Definition(400, 0.9, ratio).islands_in(b"TT" + ISLAND + b"CC")) == [(2, 402, 100)]
    for stricter in (Definition(401), Definition(min_gc=0.901), Definition(min_ratio=ratio + 0.001)):
        assert list(stricter.islands_in(ISLAND)) == []


@given(SEQUENCES)
def test_the_reverse_complement_has_the_same_islands(letters):
    other = Record("a", letters).reverse_complement().letters
    assert spans(other) == mirrored(spans(letters), len(letters))


@given(st.lists(SEQUENCES, min_size=1, max_size=5))
def test_records_do_not_affect_each_other(monkeypatch, sequences):
    monkeypatch.setattr(finding, "_BATCH", 4000)
    records = [Record(str(number), letters) for number, letters in enumerate(sequences)]
    assert list(find_islands(records)) == [island for record in records for island in find_islands([record])]


def test_stays_are_those_of_each_contig_decoded_alone(simulated, monkeypatch):
    letters = bytearray(simulated[0].letters)
    gaps = [island.start + 100 for island in simulated[1][::5]]
    expected = []
    for start, stop in pairwise([-1, *gaps, len(letters)]):
        inside = durbin_model().decode(letters[start + 1 : stop].decode()).states < 4
        edges = start + 1 + np.flatnonzero(np.diff(inside, prepend=False, append=False))
        expected += edges.reshape(-1, 2).tolist()
    for gap in gaps:
        letters[gap] = ord("N")
    assert sum(stop in gaps for _, stop in expected) > 2
    monkeypatch.setattr(decoder, "slices", partial(decoder.slices, size=1000))
    contigs = decoder.Contigs.of(Record("a", letters))
    assert decoder.Decoder(durbin_model()).stays(contigs).tolist() == expected


def test_progress_rises_within_a_record_and_is_told_on_the_calling_thread(simulated):
    told = []

    def on_decoded(name, share):
        told.append((name, threading.current_thread(), share))

    list(find_islands([Record("a", simulated[0].letters * 10)], on_decoded=on_decoded))
    names, threads, shares = zip(*told, strict=True)
    assert (set(names), set(threads)) == ({"a"}, {threading.current_thread()})
    assert list(shares) == sorted(shares)
    assert shares[-1] == 1
    assert any(0 < share < 1 for share in shares)


def test_a_genome_that_the_model_cannot_emit_is_an_error():
    emission = sj.Categorical([[0, 0.5, 0.5, 0], [0.5, 0.25, 0.25, 0]], symbols="ACGT")
    with pytest.raises(sj.ModelError, match="probability of zero"):
        spans(ONE, sj.HMM([[0.9, 0.1], [0.1, 0.9]], emission))


def test_training_recovers_the_model(simulated):
    record, known, truth = simulated
    unannotated = Record("b", ISLAND * 500)
    model = train([record, unannotated], known + known[:5])
    assert model.transitions.matrix == pytest.approx(truth.transitions.matrix, abs=0.015)
    assert model.transitions.matrix[0, 4:].sum() == pytest.approx(1e-3, rel=0.3)
    assert model.transitions.matrix[4, :4].sum() == pytest.approx(2e-4, rel=0.3)
    assert compare(find_islands([record], model), known).f1 > 0.9


def test_any_model_of_bases_serves():
    emission = sj.Categorical([[0.1, 0.1, 0.4, 0.4], [0.35, 0.35, 0.15, 0.15]], symbols="ATCG")
    assert spans(ONE, sj.HMM([[0.99, 0.01], [0.01, 0.99]], emission)) == [(600, 1000)]
    assert spans(ONE, sj.HMM([[0.99, 0.01], [0.01, 0.99]], emission, states=["sea", "Island"])) == []


def test_agreement_counts_each_base_once():
    called = [Interval("a", 0, 10), Interval("a", 5, 20), Interval("b", 0, 20)]
    assert compare(called, [Interval("a", 10, 30)]) == (0.5, 0.25, 1 / 3)


def test_the_tables_are_durbins(shared_data):
    _, *rows = csv.reader((shared_data / "durbin_cpg_transitions.csv").read_text().splitlines())
    assert [tuple(map(float, row[2:])) for row in rows] == [*models.DURBIN_INSIDE, *models.DURBIN_OUTSIDE]


def test_human_chromosome_2(shared_data):
    (record,) = read_records(shared_data / "chr2_start.fa")
    found = list(find_islands([record]))
    assert compare(found, read_bed(shared_data / "chr2_start_islands.bed")).f1 >= 0.82
    other = spans(record.reverse_complement().letters)
    assert mirrored(other, len(record)) == [(island.start, island.stop) for island in found]
