"""The envelope of state files, which hold plain values and are rewritten in place."""

import pytest

import sojourn as sj
from sojourn.files import json_format

WRITTEN = {
    "watch": '{"format": "sojourn watch 1", "content": {"type": "Gaussian"}}\n',
    "checkpoint": '{"format": "sojourn checkpoint", "version": 2, "content": {"type": "Gaussian"}}\n',
}


@pytest.mark.parametrize("kind", WRITTEN)
def test_a_state_file_holds_plain_values_on_one_line(tmp_path, kind):
    json_format.write(path := tmp_path / "state.json", kind, {"content": {"type": "Gaussian"}})
    assert path.read_text() == WRITTEN[kind]
    assert json_format.read(path, kind, lambda content: content) == {"type": "Gaussian"}


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("checkpoint", WRITTEN["checkpoint"][:50], "state.json is not a whole checkpoint"),
        ("checkpoint", WRITTEN["watch"], "state.json is not a whole checkpoint"),
        ("checkpoint", WRITTEN["checkpoint"].replace("2", "3"), "state.json: .* another version"),
        ("watch", "date,close\n", "state.json is not a state file"),
        ("watch", WRITTEN["watch"].replace("content", "other"), "state.json is not a state file"),
        ("watch", WRITTEN["watch"].replace("type", "other"), "state.json is not a state file"),
    ],
)
def test_another_file_is_refused(tmp_path, kind, text, message):
    (path := tmp_path / "state.json").write_text(text)
    with pytest.raises(sj.SojournError, match=message):
        json_format.read(path, kind, lambda content: content["type"])
