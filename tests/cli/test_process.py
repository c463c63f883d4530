"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from sojourn.cli import app

SOJOURN = [sys.executable, "-m", "sojourn"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def test_help_imports_nothing_heavy():
    script = "import sys, sojourn.cli; print({'numpy', 'numba', 'duckdb', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_closed_pipe_is_quiet(run):
    run("sample casino.json")  # compiles, which would print a notice
    with subprocess.Popen([*SOJOURN, "sample", "casino.json", "-n", "100000"], **PIPES) as process:
        assert process.stdout.readline() == b"value,state\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_interrupt_is_quiet():
    with subprocess.Popen([*SOJOURN, "fit", "-", "-k", "2"], stdin=subprocess.PIPE, **PIPES) as process:
        process.stdin.write(b"1\n" * 500_000)  # more than a pipe holds, so the command is reading by now
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("command", "opening"),
    [("sample casino.json", "value,state\n"), ("fit gdp.csv -k 1", '{\n  "format": "sojourn"')],
)
def test_an_output_to_dev_stdout_adds_to_a_log(run, command, opening):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run([*SOJOURN, *command.split(), "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text().startswith("earlier\n")
    assert opening in Path("log").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_copy_of_the_data(tmp_path, number):
    settings = {"stdin": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}, **PIPES}
    with subprocess.Popen([*SOJOURN, "fit", "-", "-k", "2"], **settings) as process:
        process.stdin.write(b"1\n" * 500_000)
        assert list(tmp_path.iterdir())
        process.send_signal(number)
        assert process.communicate() == (b"", b"")
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + number, [])


ENDLESS_QUERY = """
import os, signal, threading
from sojourn.cli.interruptions import Interruptions
from sojourn.common.atomic import replacing
from sojourn.tables.database import open_database

with Interruptions(), open_database() as database, replacing("out.csv") as temporary:
    temporary.write_text("partial")
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
    try:
        database.connection.execute("SELECT sum(hash(range)) FROM range(1000000000000000)")
    finally:
        signal.raise_signal(signal.SIGHUP)  # a second signal must not stop the clean-up
        print("cleaned")
"""


def test_a_signal_stops_a_query_and_leaves_no_partial_output(tmp_path):
    settings = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "timeout": 120}
    done = subprocess.run([sys.executable, "-c", ENDLESS_QUERY], **settings, **PIPES)
    assert (done.returncode, done.stdout, done.stderr) == (143, b"cleaned\n", b"")
    assert list(tmp_path.iterdir()) == []


def test_nohup_keeps_a_command_running(run):
    with subprocess.Popen(
        ["nohup", *SOJOURN, "score", "casino.json", "-"], stdin=subprocess.PIPE, **PIPES
    ) as process:
        process.stdin.write(b"toss\n" + b"H\n" * 500_000)
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert process.returncode == 0


COUNT_THREADS = """
import sys, threading
from sojourn.cli import main
try:
    main(sys.argv[1:])
except SystemExit as stopped:
    assert not stopped.code
import scipy.linalg, threadpoolctl
from sojourn import Threads
from sojourn.tables.database import open_database
from sojourn.tables.partitioned.glob import open_bounded
Threads().map(str, range(100))
counts = {threading.active_count(), *(own["num_threads"] for own in threadpoolctl.threadpool_info())}
for opener in (open_database, open_bounded):
    with opener() as database:
        counts.update(database.connection.execute("SELECT current_setting('threads')").fetchone())
print(counts)
"""


@pytest.mark.parametrize(
    ("option", "variables"),
    [("--threads 1", {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}), ("", {"OMP_NUM_THREADS": "1"})],
)
def test_a_limit_on_threads_holds_for_duckdb_and_blas_too(run, option, variables):
    others = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    command = [sys.executable, "-c", COUNT_THREADS, "sample", "casino.json", *option.split()]
    done = subprocess.run(command, env=others | variables, check=True, **PIPES)
    assert done.stdout.endswith(b"\n{1}\n")


def test_every_command_that_computes_takes_threads():
    groups = typer.main.get_command(app).commands.values()
    commands = [own for group in groups for own in getattr(group, "commands", {"": group}).values()]
    assert [own.name for own in commands if "threads" not in [p.name for p in own.params]] == ["show"]
