import json
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile

import sojourn as sj
from sojourn.files import audio

rng = np.random.default_rng


def record(path, word, seed=0, rate=8000, channels=1, gain=1.0, silence=0.0, noise=0.0):
    """A hum that glides up or down."""
    own = rng(seed)
    pitch = np.linspace(300, 1100, int(rate * own.uniform(0.3, 0.5))) * own.uniform(0.9, 1.1)
    phase = 2 * np.pi * pitch[:: 1 if word == "up" else -1].cumsum() / rate
    samples = np.pad(gain * 9000 * (np.sin(phase) + np.sin(2 * phase) / 2), int(silence * rate))
    samples += own.normal(0, 9000 * noise, len(samples))
    Path(path).parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").repeat(channels).tobytes())


@pytest.fixture
def trained(run):
    words = ["up", "down"] * 3
    for seed, word in enumerate(words):
        record(f"data/{seed}.wav", word, seed)
    Path("data/train.csv").write_text("path,label\n" + "".join(f"{n}.wav,{w}\n" for n, w in enumerate(words)))
    result = run("classify train data/train.csv -o words.json")
    assert result.err.endswith("2 classes from 6 recordings at 8000 Hz\n")
    return run


def test_recordings_of_any_rate_channels_and_loudness(trained):
    record("new/a.WAV", "up", 10, rate=44100, channels=2, silence=0.5)
    record("new/b c.wav", "down", 11, rate=16000, gain=0.05)
    record("new/d.wav", "down", 12, rate=11025, channels=3)
    Path("list.csv").write_text("Note;Path;Label\nx;new\\a.WAV;up\ny;new/b c.wav;up\nz;new/d.wav;\n")
    assert "accuracy 50.00% (1 of 2" in trained("classify apply words.json list.csv -o out.csv").out
    assert Path("out.csv").read_text().splitlines() == [
        "Note;Path;Label;predicted",
        "x;new\\a.WAV;up;up",
        "y;new/b c.wav;up;down",
        "z;new/d.wav;;down",
    ]


def test_a_recording_shorter_than_the_model_still_gets_a_class(trained):
    with wave.open("short.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(100)))
    Path("list.csv").write_text("path\nshort.wav\n")
    assert trained("classify apply words.json list.csv").rows[0]["predicted"] in ("up", "down")


def test_a_whole_number_is_one_label_with_or_without_a_point(trained):
    Path("a.csv").write_text("path,label\ndata/0.wav,1\ndata/1.wav,2\ndata/2.wav,1.0\n")
    Path("b.csv").write_text("path,label\ndata/0.wav,1.0\ndata/1.wav,2.0\n")
    assert "2 classes" in trained("classify train a.csv -o c.json").err
    assert "(2 of 2" in trained("classify apply c.json b.csv").err


def test_features_do_not_depend_on_the_recorder(tmp_path):
    record(tmp_path / "a.wav", "up", silence=0.1)
    record(tmp_path / "b.wav", "up", rate=48000, channels=2, gain=0.3, silence=0.6)
    a, b = (audio.read_features(tmp_path / name) for name in ("a.wav", "b.wav"))
    assert a.shape == b.shape == (len(a), 26)
    assert np.abs(a - b).mean() < 0.1 * np.abs(a).mean()


def test_steady_noise_around_a_word_is_dropped_like_silence(tmp_path):
    record(tmp_path / "a.wav", "up", silence=0.5)
    record(tmp_path / "b.wav", "up", silence=0.5, noise=0.06)
    quiet, noisy = (len(audio.read_features(tmp_path / name)) for name in ("a.wav", "b.wav"))
    assert abs(quiet - noisy) <= 2 < quiet < 55


def test_a_recording_streamed_through_a_pipe_is_not_taken_for_a_cut_one(tmp_path):
    record(path := tmp_path / "a.wav", "up")
    whole, data = audio.read_features(path), path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    np.testing.assert_array_equal(audio.read_features(path), whole)


@pytest.mark.parametrize(
    "coding",
    [
        ("PCM_24", "FILE", "WAVEX"),
        ("FLOAT", "FILE", "WAV"),
        ("PCM_16", "BIG", "WAV"),
        ("PCM_16", "FILE", "AIFF"),
    ],
)
def test_a_cut_recording_is_refused_in_any_coding(tmp_path, coding):
    record(path := tmp_path / "a.wav", "up")
    soundfile.write(path, *soundfile.read(path), *coding)
    assert len(audio.read_features(path)) > 20
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(sj.DataError, match="cut short"):
        audio.read_features(path)


def test_bad_files_are_named_and_leave_nothing(trained, monkeypatch):
    whole = Path("data/0.wav").read_bytes()
    Path("list.csv").write_text("path,label\ndata/0.wav,up\nbad.wav,down\n")
    assert (
        "list.csv, row 3, column 'path': 'bad.wav' is not a file"
        in trained("classify apply words.json list.csv").error
    )
    for contents, message in [
        (b"", "this is not a sound file"),
        (b"path,label\n" * 20, "this is not a sound file"),
        (whole[:2000], "the recording is cut short"),
        (whole[:44] + bytes(len(whole) - 44), "the recording is empty or silent"),
    ]:
        Path("bad.wav").write_bytes(contents)
        for command in ("train", "apply words.json"):
            assert f"bad.wav: {message}" in trained(f"classify {command} list.csv -o out").error
    for contents, message in [
        ("", "list.csv"),
        ("file,label\ndata/0.wav,up\n", "no column 'path'"),
        ("path,label\ndata/0.wav,up\ndata/1.wav,\n", "row 3, column 'label': an empty cell"),
        ("path,label\ndata/0.wav,up\ndata/1.wav,up\n", "the same label"),
        ("path,label\ndata/0.wav,up\ngdp.csv,down\n", "gdp.csv: the files must all be recordings"),
    ]:
        Path("list.csv").write_text(contents)
        assert message in trained("classify train list.csv -o out").error
    assert "would overwrite" in trained("classify train data/train.csv -o data/0.wav").error
    assert "would overwrite" in trained("classify apply words.json data/train.csv -o data/0.wav").error
    assert (
        "casino.json: this is not a classifier" in trained("classify apply casino.json data/train.csv").error
    )
    saved = json.loads(Path("words.json").read_text())
    for changes in [
        {"reader": {"rate": 1}},
        {"reader": 3},
        {"classes": ["up"]},
        {"models": [1, 2]},
        {"shares": [1]},
    ]:
        Path("bad.json").write_text(json.dumps(saved | changes))
        assert "bad.json: " in trained("classify apply bad.json data/train.csv -o out").error
    monkeypatch.setitem(sys.modules, "librosa", None)
    assert "'audio' extra" in trained("classify train data/train.csv -o out").error
    assert not Path("out").exists()


def write_tables(name, header, cells, seeds):
    """Two classes with the same values: one stays in a state, and the other keeps switching."""
    listed = ["path,label"]
    for seed in seeds:
        label, switch = [("slow", 0.1), ("quick", 0.9)][seed % 2]
        states = (rng(seed).random(40) < switch).cumsum() % 2
        lines = (
            cells(t, state, noise)
            for t, (state, noise) in enumerate(zip(states, rng(seed).normal(0, 0.1, 40), strict=True))
        )
        Path(f"{seed}.csv").write_text("\n".join([header, *lines]))
        listed.append(f"{seed}.csv,{label}")
    Path(name).write_text("\n".join(listed))


@pytest.mark.parametrize(
    ("header", "cells", "options", "used"),
    [
        ("n,x,fixed,who", lambda t, state, noise: f"{t},{state + noise},1,Ann", "", "x, fixed"),
        ("n,side", lambda t, state, noise: f"{t},{'LR'[state]}", "", "side"),
        ("x,side", lambda t, state, noise: f"{noise},{'LR'[state]}", "-c side -c x -k 2", "side, x"),
    ],
)
def test_tables_are_used_as_they_are(run, header, cells, options, used):
    write_tables("train.csv", header, cells, range(4))
    write_tables("test.csv", header, cells, range(4, 8))
    assert run(f"classify train train.csv -o c.json {options}").err.endswith(f"4 tables of {used}\n")
    assert [row["predicted"] for row in run("classify apply c.json test.csv").rows] == ["slow", "quick"] * 2
    Path("7.csv").write_text("other\n1\n2\n")
    assert "7.csv: no column" in run("classify apply c.json test.csv").error


def test_spoken_digits(run, shared_data):
    assert run(f"classify train {shared_data}/fsdd/train.csv -o words.json").status == 0
    rows = run(f"classify apply words.json {shared_data}/fsdd/test.csv").rows
    assert sum(row["predicted"] == row["label"] for row in rows) >= 288


def test_a_default_fit_of_mixtures_to_a_digit_is_finite(shared_data):
    x = [audio.read_features(path) for path in sorted(shared_data.glob("fsdd/6_*_[5-6].wav"))]
    fit = sj.fit(x, sj.Mixture(sj.Gaussian(structure="diag"), components=2), 5, transitions=sj.LeftToRight())
    assert all(np.isfinite(item.value).all() for item in fit.model.walk())
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("label", ["Up", "up."])
def test_apply_warns_of_a_label_that_looks_like_a_class(trained, label):
    Path("list.csv").write_text(f"path,label\ndata/0.wav,{label}\ndata/1.wav,down\n")
    first, second = sorted([label, "up"])
    warning = f"warning: list.csv: the labels {first!r} and {second!r} are two classes"
    assert warning in trained("classify apply words.json list.csv").err


def test_a_gsm_recording_named_by_a_string(trained):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write("gsm.wav", *soundfile.read("data/0.wav"), subtype="GSM610")
    coded, plain = audio.read_features("gsm.wav"), audio.read_features("data/0.wav")
    assert np.corrcoef(coded[:25, 1], plain[:25, 1])[0, 1] > 0.9
    with pytest.raises(sj.SojournError, match="rate is 0"):
        audio.read_features("gsm.wav", rate=0)
