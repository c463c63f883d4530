import json
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from simulated_genes import simulate, trained

import sojourn as sj
from sojourn.files.annotation import Transcript, read_annotation
from sojourn.files.fasta import Record, read_records
from sojourn.tasks import genes
from sojourn.tasks.genes import prediction, signals
from sojourn.tasks.genes.dna import Dna, translate
from sojourn.tasks.genes.examples import gather
from sojourn.tasks.genes.lengths import fit_length

RECORD, TRUTH = simulate(30, seed=1)


@pytest.fixture(scope="module")
def model():
    return trained().model


@pytest.fixture(scope="module")
def found(model):
    return genes.predict(model, RECORD, utrs=True)


def assert_sound(record, predicted):
    """Checked on the letters, without the finder's own code."""
    assert all(left.end <= right.begin for left, right in pairwise(predicted))
    for gene in predicted:
        assert 0 <= gene.exons[0][0] <= gene.begin < gene.end <= gene.exons[-1][1] <= len(record)
        assert all(0 <= posterior <= 1 for posterior in gene.posteriors)
        own, gene = (
            (record, gene)
            if gene.strand == "+"
            else (record.reverse_complement(), gene.mirrored(len(record)))
        )
        letters = own.letters.decode().upper()
        coding = "".join(letters[begin:end] for begin, end in gene.cds)
        codons = [coding[at : at + 3] for at in range(gene.phase, len(coding), 3)]
        is_stop = [codon in ("TAA", "TAG", "TGA") for codon in codons]
        assert is_stop == [False] * (len(codons) - 1) + [gene.has_stop]
        assert not gene.has_start or (gene.phase, codons[0]) == (0, "ATG")
        for (_, donor), (acceptor, _) in pairwise(gene.exons):
            assert letters[donor : donor + 2] + letters[acceptor - 2 : acceptor] in ("GTAG", "GCAG")


def test_it_finds_new_genes_with_their_utrs(found):
    assert min(genes.compare(found, TRUTH)) > 0.8
    assert min(trained().held_out) > 0.8
    assert_sound(RECORD, found)
    true = {gene.cds: gene.exons for gene in TRUTH}
    misses = [np.ravel(g.exons)[[0, -1]] - np.ravel(true[g.cds])[[0, -1]] for g in found if g.cds in true]
    assert np.median(np.abs(misses)) < 12


def test_utrs_change_no_cds(model, found):
    assert genes.predict(model, RECORD) == [replace(gene, exons=gene.cds) for gene in found]


def test_the_reverse_complement_has_the_mirrored_genes(model, found):
    other = genes.predict(model, RECORD.reverse_complement(), utrs=True)
    assert [gene.mirrored(len(RECORD)) for gene in other[::-1]] == found


def test_the_model_itself_treats_both_strands_alike(model, found):
    """The first base decides which strand is parsed."""
    ends = [Record("chr1", base + RECORD.letters[1:-1] + base) for base in (b"A", b"T")]
    first, second = (
        [(g.cds, pytest.approx(g.posteriors, abs=0.02)) for g in genes.predict(model, r)] for r in ends
    )
    assert [cds for cds, _ in first] == [cds for cds, _ in second]


@pytest.mark.parametrize("seed", range(12))
def test_any_dna_gives_sound_genes(model, seed):
    """Weights that favour genes everywhere try every way through the grammar."""
    rng = np.random.default_rng(seed)
    weights = replace(model.weights, moves=rng.uniform(8, 16, len(model.weights.moves)))
    eager = replace(model, weights=weights, sensors=replace(model.sensors, thresholds=[-1e3] * 4))
    letters = rng.choice(list(b"ACGTatgNR"), 3000, p=[0.25, 0.08, 0.2, 0.25, 0.07, 0.07, 0.07, 0.005, 0.005])
    total = 0
    for length in (0, 1, 2, 5, 14, 60, 3000):
        record = Record("random", bytes(letters[:length].tolist()))
        predicted = genes.predict(eager, record, utrs=True)
        assert_sound(record, predicted)
        total += len(predicted)
    assert total >= 3


def test_a_gene_that_runs_off_an_end_is_partial_and_in_phase(model, found):
    whole = [gene for gene in found if len(gene.cds) > 2 and min(gene.posteriors) > 0.9]
    assert {gene.strand for gene in whole} == {"+", "-"}
    are_partial = []
    for offset, gene in enumerate(whole):
        piece = RECORD.part(gene.begin + 4 + offset, gene.end - 4 - offset)
        (cut,) = genes.predict(model, piece)
        assert_sound(piece, [cut])
        is_in_phase = genes.protein(piece, cut) in genes.protein(RECORD, gene)
        are_partial.append(is_in_phase and not cut.has_start and not cut.has_stop)
    assert np.mean(are_partial) > 0.6


def test_a_gene_may_fill_its_record(model, found):
    pieces = {gene.shifted(-gene.begin).cds: RECORD.part(gene.begin, gene.end) for gene in found}
    alone = [(cds, gene) for cds, piece in pieces.items() for gene in genes.predict(model, piece, utrs=True)]
    assert {gene.strand for cds, gene in alone if gene.cds == cds and gene.has_stop} == {"+", "-"}


def test_an_intron_may_cross_a_gap_but_no_exon(model, found):
    gene = max(found, key=lambda gene: gene.cds[-1][0] - gene.cds[0][1] if len(gene.cds) == 2 else 0)
    middle = (gene.cds[0][1] + gene.cds[1][0]) // 2
    in_exon = sum(found[0].cds[0]) // 2
    letters = bytearray(RECORD.letters)
    letters[middle - 6 : middle + 6] = letters[in_exon - 6 : in_exon + 6] = b"N" * 12
    predicted = genes.predict(model, Record("chr1", letters))
    assert gene.cds in [own.cds for own in predicted]
    assert not any(b"N" in letters[begin:end] for own in predicted for begin, end in own.cds)
    assert genes.predict(model, Record("gap", b"N" * 5000), utrs=True) == []


def test_soft_masking_counts_against_exons_unless_all_is_lower_case(model, found):
    plain = genes.predict(model, RECORD)
    wary = replace(model, weights=replace(model.weights, content=model.weights.content - [0, 0, 0, 0, 1]))
    masked = Record("chr1", RECORD.letters[: found[3].end].lower() + RECORD.letters[found[3].end :])
    assert genes.predict(wary, masked)[0].begin >= found[3].end
    assert genes.predict(model, masked, ignore_case=True) == plain
    assert genes.predict(model, Record("chr1", RECORD.letters.lower())) == plain


@pytest.mark.parametrize("threads", [1, 3])
def test_windows_join_into_the_whole_parse(model, found, threads, monkeypatch):
    monkeypatch.setattr(prediction, "_LEAST_CORE", 5000)
    monkeypatch.setattr(prediction, "_CORE_IN_MARGINS", 1)
    monkeypatch.setattr(prediction, "_LEAST_MARGIN", 3000)
    shares = []
    joined = genes.predict(model, RECORD, utrs=True, engine=sj.Threads(threads), on_parsed=shares.append)
    assert [(gene.cds, gene.exons) for gene in joined] == [(gene.cds, gene.exons) for gene in found]
    assert shares[-1] == 1


def test_a_saved_model_predicts_the_same_and_a_damaged_one_is_refused(model, found, tmp_path):
    path = tmp_path / "species.json"
    model.save(path)
    assert genes.predict(genes.GeneModel.load(path), RECORD, utrs=True) == found
    saved = json.loads(path.read_text())
    assert (saved["format"], saved["version"]) == ("sojourn-genes", 1)
    damages = {
        "reads up to version 1": {"version": 2},
        "lengths must be a list of 8": {"lengths": saved["lengths"][1:]},
        "weights.moves has shape": {"weights": saved["weights"] | {"moves": [1]}},
        "gene_model": {"sensors": None},
    }
    for message, damage in damages.items():
        path.write_text(json.dumps(saved | damage))
        with pytest.raises(sj.ModelError, match=f"species.json.*{message}"):
            genes.GeneModel.load(path)


def test_isoforms_and_odd_transcripts_are_skipped_and_counted():
    spliced = next(gene for gene in TRUTH if len(gene.cds) > 1 and gene.strand == "+")
    (begin, donor), (acceptor, end), *rest = spliced.cds
    odd = [
        replace(spliced, name="same CDS, no UTRs", exons=spliced.cds),
        replace(spliced, cds=((begin + 1, donor), (acceptor, end), *rest)),
        replace(spliced, cds=((begin, donor - 3), (acceptor, end), *rest)),
        replace(spliced, strand="."),
        replace(spliced, record="chrM"),
    ]
    pieces, census = gather([RECORD], [*odd, *TRUTH])
    assert (census.n_genes, list(census.skipped.values())) == (30, [1] * 5)
    assert all(gene.exons != gene.cds for piece in pieces for gene in piece.genes)


def test_a_large_annotation_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr("sojourn.tasks.genes.examples._MOST_GENES", 200)
    records = [replace(RECORD, name=str(n)) for n in range(10)]
    pieces, census = gather(records, [replace(gene, record=str(n)) for n in range(40) for gene in TRUTH])
    assert 100 <= census.n_genes <= 200
    assert len({piece.genes[0].record for piece in pieces}) == len(records)


def test_a_partial_annotation_does_not_teach_it_to_miss_genes():
    record, annotated = simulate(90, seed=2, typical_intron=200)
    bare = [
        Transcript(own.record, own.strand, own.cds, own.cds, own.name, own.gene) for own in annotated[::2]
    ]
    training = genes.train([record], bare)
    assert 28 <= training.n_unannotated <= 50
    assert genes.compare(genes.predict(training.model, record), annotated).exons > 0.7
    assert trained().n_unannotated == 0
    with pytest.raises(sj.ModelError, match="no UTRs"):
        genes.predict(training.model, record, utrs=True)


def test_lengths_follow_a_peak_and_a_long_tail():
    rng = np.random.default_rng(0)
    length = fit_length(np.append(rng.normal(60, 4, 700), rng.exponential(20_000, 300) + 100).round(), 20)
    probabilities = np.exp(length.from_one())
    assert probabilities[49:70].sum() == pytest.approx(0.7, abs=0.04)
    assert probabilities.sum() + probabilities[-1] / -length.log_tail == pytest.approx(1, abs=0.1)
    assert -1 / length.log_tail == pytest.approx(20_000, rel=0.2)


def test_a_signal_is_the_sum_of_its_table_over_a_window():
    rng = np.random.default_rng(0)
    letters = bytes(rng.choice(list(b"ACGTN"), 400, p=[0.245] * 4 + [0.02]).tolist())
    signal, sites = signals.Signal(rng.normal(size=signals.TABLE_SHAPE), 0.0), np.array([0, 7, 200, 399])
    expected = np.zeros((len(sites), 3))
    for (row, site), offset in product(enumerate(sites), range(-128, 128)):
        word = letters[max(site + offset - 3, 0) : max(site + offset + 1, 0)]
        if len(word) == 4 and b"N" not in word:
            number = int(word.translate(bytes.maketrans(b"ACGT", b"0123")), 4)
            band = np.searchsorted(signals._EDGES, offset, "right") - 1
            expected[row, np.digitize(offset, [-10, 10])] += signal.table[band, number]
    found = signal.parts(signals.windows(Dna.of(Record("", letters), False)), sites)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_genetic_code():
    assert translate(Record("", b"ATGTGGTTTAAAGGCCCAGATTGCTAATAGTGAagaatnTT")) == "MWFKGPDC***RX"


def test_it_beats_augustus_on_arabidopsis_from_a_tenth_of_the_genes(shared_data):
    """On the last training record. From all the genes, AUGUSTUS gets 0.826 and 0.595 on other records."""
    first, *_, last = read_records(shared_data / "genes/arabidopsis_train.fa.gz")
    transcripts = read_annotation(shared_data / "genes/arabidopsis_train.gff3")
    few = [own for own in transcripts if own.record == first.name and own.exons[-1][1] < 450_000]
    predicted = genes.predict(genes.train([first], few).model, last)
    assert_sound(last, predicted)
    accuracy = genes.compare(predicted, [own for own in transcripts if own.record == last.name])
    assert accuracy.exons > 0.84
    assert accuracy.genes > 0.7
