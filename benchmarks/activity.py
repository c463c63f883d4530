"""Activity recognition through the command line, on people that the model has not seen.

    python benchmarks/activity.py hapt_train.csv --window 25 50 100     # leave one person out
    python benchmarks/activity.py hapt_train.csv --test hapt_test.csv

The tables have the columns user, ax, ay, az and activity. Other options are passed on to `sojourn fit`.
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path
from statistics import mean

from sojourn.cli import app

BASIC = "walking,walking_upstairs,walking_downstairs,sitting,standing,laying"


def sojourn(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return json.loads(printed.getvalue())


def accuracy(train, test, options, folder):
    model = folder / "model.json"
    sojourn("fit", train, "-c", "ax,ay,az", "--labels", "activity", "--by", "user", "-o", model, *options)
    return sojourn("evaluate", model, test, "--only", BASIC)["accuracy"]


def leave_one_out(table, options, folder):
    header, *lines = table.read_text().splitlines(keepends=True)
    people = [line.split(",")[0] for line in lines]
    train, test = folder / "train.csv", folder / "test.csv"
    for left_out in dict.fromkeys(people):
        for path, is_test in ((train, False), (test, True)):
            kept = (line for line, who in zip(lines, people, strict=True) if (who == left_out) == is_test)
            path.write_text(header + "".join(kept))
        yield accuracy(train, test, options, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("--test", type=Path)
    parser.add_argument("--window", type=int, nargs="+", default=[50])
    given, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        for window in given.window:
            options = ["--window", window, *others]
            if given.test:
                print(f"window {window}: {accuracy(given.train, given.test, options, Path(scratch)):.1%}")
            else:
                each = list(leave_one_out(given.train, options, Path(scratch)))
                listed = ", ".join(f"{share:.1%}" for share in each)
                print(f"window {window}: {mean(each):.1%} ({listed})", flush=True)


if __name__ == "__main__":
    main()
