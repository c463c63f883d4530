import os
import stat

import pytest

from sojourn.errors import SojournError
from sojourn.files.atomic import check_outputs, replacing


def write(path, text, then_fail=False):
    with replacing(path) as temporary:
        temporary.write_text(text)
        if then_fail:
            raise KeyboardInterrupt


def test_a_failure_leaves_the_old_file_and_nothing_else(save, tmp_path):
    path = save("old")
    with pytest.raises(KeyboardInterrupt):
        write(path, "new", then_fail=True)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_ordinary_or_kept(save, tmp_path):
    ordinary = save("")
    write(tmp_path / "new", "text")
    assert (tmp_path / "new").stat().st_mode == ordinary.stat().st_mode
    ordinary.chmod(0o640)
    write(ordinary, "text")
    assert stat.S_IMODE(ordinary.stat().st_mode) == 0o640


def test_a_link_is_followed(save, tmp_path):
    target, link = save("old"), tmp_path / "link"
    link.symlink_to(target)
    write(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as given:
        assert given == tmp_path / "pipe"
    assert given.is_fifo()


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_by_any_name(save, tmp_path, link):
    data = save("data")
    link(data, tmp_path / "alias")
    with pytest.raises(SojournError, match="would overwrite the input"):
        check_outputs([tmp_path / "alias"], [data])


def test_outputs_are_checked_before_the_work(tmp_path):
    with pytest.raises(SojournError, match="the other output"):
        check_outputs([tmp_path / "a", tmp_path / "a"])
    with pytest.raises(FileNotFoundError, match="nowhere"):
        check_outputs([tmp_path / "nowhere" / "a"])
    with pytest.raises(IsADirectoryError):
        check_outputs([tmp_path])
