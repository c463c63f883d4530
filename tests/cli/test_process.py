"""What only a process of its own can show."""

import signal
import subprocess
import sys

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
