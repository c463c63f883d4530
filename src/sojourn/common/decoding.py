"""The one place where the bytes of a table, of live rows or of a corpus become text."""

import codecs
import io
import math
import re
import warnings
from collections.abc import Iterator

from sojourn.errors import DataError, SojournError

# Among all that charset-normalizer knows, a header with one accent fits dozens of code pages equally well.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030", "cp932"]
_READ_SIZE, _SAMPLE_SIZE = 1 << 18, 1 << 16  # in bytes
_LONGEST_LINE = 1 << 22  # in characters: beyond any row, and a bound on memory if no line ever ends


def decode(stream: io.BufferedIOBase, name: str, encoding: str | None = None) -> Iterator[str]:
    """A stream's text, in pieces of whole lines with Unix line ends, each as soon as it has arrived.

    Without an `encoding`, the first lines that are not ASCII decide it. `name` is the stream's in messages.
    """
    decoder = _decoder(encoding or "ascii")
    unfinished, is_first = "", True
    while True:
        block = stream.read1(_READ_SIZE)
        if encoding is None and not block.isascii():
            block += b"" if block.endswith(b"\n") else stream.readline(_LONGEST_LINE)
            encoding, waiting = _detect(block, name), decoder.getstate()
            decoder = _decoder(encoding)
            decoder.setstate((b"", decoder.getstate()[1] | waiting[1]))  # a CR may be waiting for its LF
        try:
            text = unfinished + decoder.decode(block, final=not block)
        except UnicodeError:
            cause = f"the text is damaged, or is not all {encoding}; name its encoding with --encoding"
            raise DataError(cause, place=name) from None
        if is_first and text:
            text, is_first = text.removeprefix("\ufeff"), False
        end = text.rfind("\n") + 1 if block else len(text)
        if end:
            yield text[:end]
        if not block:
            return
        unfinished = text[end:]
        if len(unfinished) > _LONGEST_LINE:
            raise DataError("a row is longer than 2 MB; shorten its cells", place=name)


def _decoder(encoding: str) -> io.IncrementalNewlineDecoder:
    try:
        "".encode(encoding)  # which, unlike a look-up, refuses codecs such as zlib
    except (LookupError, ValueError):
        raise SojournError(f"--encoding {encoding!r} is unknown; give a name such as gbk or cp1252") from None
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)


def _detect(lines: bytes, name: str) -> str:
    """The encoding of whole lines, judged from the first that is not ASCII."""
    from charset_normalizer import from_bytes

    start = lines.rfind(b"\n", 0, len(re.split(rb"[\x80-\xff]", lines, maxsplit=1)[0])) + 1
    sample = lines[start : lines.find(b"\n", start + _SAMPLE_SIZE) + 1 or None]
    sample += b"\n" if len(sample) % 2 else b""  # a line end of UTF-16 has two bytes
    # Without a threshold, every encoding that can decode the sample is listed, the likeliest first.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise DataError("this is not text in a known encoding; name it with --encoding", place=name)
    # Its ranking alone would take a lone euro sign in UTF-8 for Japanese.
    best = min(matches, key=lambda match: match.encoding != "utf_8")
    rivals = [match.encoding for match in matches if match is not best and match.chaos == best.chaos]
    if rivals and best.encoding != "utf_8":
        line, others = str(best).splitlines()[0][:60], " or ".join(rivals)
        advice = f"if that is garbled, pass --encoding {others}"
        warnings.warn(f"{name} is read as {best.encoding}, as in {line!r}; {advice}", stacklevel=2)
    return best.encoding
