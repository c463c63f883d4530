"""Hypothesis strategies that damage a file's contents, for the property tests of every reader."""

import copy
import json

from hypothesis import strategies as st

_JUNK = [b"\0", b"\xff\xfe", b"\x1f\x8b", b"\r", b"\n", b"\t", b" ", b'"', b"-", b"1e999", b"9" * 5000]

# As JSON text, since Python cannot write some of them.
_VALUES = [
    *("null", "true", "0", "-1", "1", "0.5", "1000000000000", '""', '"x"', r'"a\nb"', r'"\ud800"'),
    *("[]", "[[]]", "[null]", '["x"]', "[1, [2]]", "{}", r'{"a\nb": 1}', '{"type": "Poisson"}'),
    *("NaN", "-Infinity", "1e308", "1e999", "1e-320", str(2**63), "9" * 400, "9" * 5000),
    *("[" * depth + "]" * depth for depth in (70, 600, 100_000)),
    '{"a":' * 600 + "1" + "}" * 600,
]
_PLACE = "the damaged place"


@st.composite
def damaged(draw, content: bytes):
    """`content` with up to three faults: a cut, a flipped bit, junk, lines dropped, repeated or shuffled."""
    random = draw(st.randoms(use_true_random=True))  # seeded by Hypothesis, and even over the whole file
    for _ in range(random.randint(1, 3)):
        lines = content.splitlines(keepends=True) or [b""]
        at, line = random.randint(0, len(content)), random.randrange(len(lines))
        junk = random.choice([*_JUNK, random.randbytes(4), random.randbytes(200)])
        match random.choice(
            ["cut", "flip", "flip header", "insert", "overwrite", "drop", "repeat", "shuffle"]
        ):
            case "cut":
                content = content[:at]
            case "flip":
                content = _flipped(content, at, random.randrange(8))
            case "flip header":
                content = _flipped(content, at % 64, random.randrange(8))
            case "insert":
                content = content[:at] + junk + content[at:]
            case "overwrite":
                content = content[:at] + junk + content[at + len(junk) :]
            case "drop":
                content = b"".join(lines[:line] + lines[line + 1 :])
            case "repeat":
                content = b"".join(lines[: line + 1] + lines[line:])
            case "shuffle":
                content = b"".join(random.sample(lines, len(lines)))
    return content


def _flipped(content, at, bit):
    return content[:at] + bytes(byte ^ (1 << bit) for byte in content[at : at + 1]) + content[at + 1 :]


def damaged_json(content: bytes):
    """As `damaged`, or still JSON but with one value dropped, or replaced by one of another type or size."""
    return st.one_of(_with_other_value(json.loads(content)), damaged(content))


@st.composite
def _with_other_value(draw, document):
    random = draw(st.randoms(use_true_random=True))
    document = copy.deepcopy(document)
    parent, key = random.choice(list(_places(document)))
    if random.random() < 0.1:
        del parent[key]
    else:
        parent[key] = _PLACE
    return json.dumps(document).replace(json.dumps(_PLACE), random.choice(_VALUES)).encode()


def _places(value):
    """Each container and key within a JSON value. Two items stand for a longer list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield value, key
            yield from _places(value[key])
