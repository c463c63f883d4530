import os
import stat

import pytest

from sojourn.common.atomic import check_outputs, replacing
from sojourn.errors import SojournError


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
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(tmp_path / "pipe", "text")
        assert reader.read() == "text"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("mode", ["ab", "wb"])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd", "/dev/../dev/fd"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_descriptor_is_written_where_it_stands(tmp_path, mode, folder, is_linked):
    if not os.path.isdir(folder):
        pytest.skip(f"this system has no {folder}")
    with (tmp_path / "log").open(mode, buffering=0) as log:
        name = f"{folder}/{log.fileno()}"
        (tmp_path / "link").symlink_to(name)
        log.write(b"before ")
        with pytest.raises(KeyboardInterrupt):
            write(name, "failed ", then_fail=True)
        write(tmp_path / "link" if is_linked else name, "output ")
        log.write(b"after")
    assert (tmp_path / "log").read_text() == "before output after"


def test_a_descriptor_must_be_open_for_writing_and_not_on_an_input(save):
    data = save("data")
    with data.open("ab") as appending, data.open("rb") as reading:
        with pytest.raises(SojournError, match="would overwrite the input"):
            check_outputs([f"/dev/fd/{appending.fileno()}"], [data])
        with pytest.raises(OSError, match="Bad file descriptor: '/dev/fd/"):
            check_outputs([f"/dev/fd/{reading.fileno()}"])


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
