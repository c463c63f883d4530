"""A recording as a sequence: mel-frequency cepstral coefficients and their slopes, every 10 ms."""

import os
import warnings
from pathlib import Path
from typing import Literal

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.common.extras import require
from sojourn.errors import DataError, SojournError

SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
RATE, LOWEST_RATE, HIGHEST_RATE = 8000, 4000, 192_000

_WINDOW, _STEP = 0.025, 0.010  # seconds
_COEFFICIENTS, _BANDS, _SLOPE_FRAMES = 13, 26, 9
_TOP_OF_BANDS = 0.45  # of the rate; above it, resampling leaves its mark
_SILENCE, _LOUDEST_SILENCE, _ABOVE_NOISE, _STEADY = 30, 15, 5, 3  # decibels
_NOISE_FRAMES = 20
_LONGEST = 30 * 60  # seconds
_LARGEST_SAMPLE = 1e20  # full scale is 1; sums of larger ones may overflow in single precision

# libsndfile reads what there is of a cut file. WAV and AIFF begin with a tag and the size of the rest.
_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {b"RIFF": "little", b"RIFX": "big", b"FORM": "big"}
_PLACEHOLDER = 0x7F000000  # programs that write to a pipe promise about this much, or more
_ESTIMATED = 0.95  # an MP3 file's length may be only an estimate


def read_features(path: PathLike, rate: int = RATE) -> Array:
    """Read a recording as MFCCs, whatever its rate, channels and loudness. This needs the `audio` extra.

    Args:
        path: A WAV, FLAC, Ogg, MP3 or AIFF file.
        rate: The samples a second to which it is resampled.

    Returns:
        (frames, 26): 13 coefficients and their slopes every 10 ms, without the silence at either end.
    """
    librosa = require("librosa", "audio")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise SojournError(f"rate is {rate!r}, but must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz")
    samples, own_rate = _read_samples(Path(path))
    if own_rate < rate:
        warnings.warn(
            f"a recording at {own_rate} Hz lacks high notes that {rate} Hz would have", stacklevel=2
        )
    window, step = round(_WINDOW * rate), round(_STEP * rate)
    samples = librosa.resample(samples / np.abs(samples).max(), orig_sr=own_rate, target_sr=rate)
    levels = librosa.feature.rms(y=samples, frame_length=window, hop_length=step)[0]
    silence = _depth_of_silence(librosa.amplitude_to_db(levels, ref=np.max))
    samples, _ = librosa.effects.trim(samples, top_db=silence, frame_length=window, hop_length=step)
    size = 1 << window.bit_length()
    cepstra = librosa.feature.mfcc(
        y=np.pad(samples, (0, max(0, size - len(samples)))),
        sr=rate,
        n_mfcc=_COEFFICIENTS,
        n_fft=size,
        win_length=window,
        hop_length=step,
        n_mels=_BANDS,
        fmax=_TOP_OF_BANDS * rate,
    )
    cepstra[0] -= cepstra[0].max()
    slopes = librosa.feature.delta(cepstra, width=_SLOPE_FRAMES, mode="nearest")
    return np.vstack([cepstra, slopes]).T.astype(float)


def _depth_of_silence(decibels: Array) -> float:
    """How far below the loudest frame silence begins: less far if the quietest frames are a steady noise."""
    quietest = np.sort(decibels[1:-1])[:_NOISE_FRAMES]
    if len(quietest) < _NOISE_FRAMES or np.ptp(quietest) > _STEADY or quietest[-1] > -_LOUDEST_SILENCE:
        return _SILENCE
    return float(np.clip(-quietest[-1] - _ABOVE_NOISE, _LOUDEST_SILENCE, _SILENCE))


def _read_samples(path: Path) -> tuple[Array, int]:
    """The mean of the channels, less any constant offset; and the rate."""
    soundfile = require("soundfile", "audio")
    try:
        # libsndfile closes the descriptor. With a Python file, a damaged offset would print a traceback.
        with soundfile.SoundFile(os.open(path, os.O_RDONLY)) as sound:
            if sound.frames > _LONGEST * sound.samplerate:
                raise DataError(f"a recording cannot last over {_LONGEST // 60} minutes", place=str(path))
            # Codings that cannot seek, such as GSM, must be told how many frames to read.
            channels = sound.read(sound.frames, dtype="float32", always_2d=True)
            rate = sound.samplerate
            if len(channels) < int(_ESTIMATED * sound.frames) or _lacks_bytes(path):
                raise DataError("the recording is cut short", place=str(path))
    except soundfile.SoundFileError:
        raise DataError("this is not a sound file, or it is empty or damaged", place=str(path)) from None
    if not (np.abs(channels) < _LARGEST_SAMPLE).all():
        raise DataError("the recording has samples that are not finite, or far too large", place=str(path))
    samples = channels.mean(axis=1)
    if len(samples) == 0 or np.ptp(samples) == 0:
        raise DataError("the recording is empty or silent", place=str(path))
    return samples - samples.mean(), rate


def _lacks_bytes(path: Path) -> bool:
    """Whether a WAV or AIFF file is shorter than its header says.

    Some programs count the header's own 8 bytes in the size, so that many may be missing.
    """
    with path.open("rb") as file:
        order, size = _BYTE_ORDERS.get(file.read(4)), file.read(4)
    return order is not None and path.stat().st_size < int.from_bytes(size, order) < _PLACEHOLDER
