"""Checks on a list of labelled recordings: `python benchmarks/spoken_words.py LIST.csv [--classes N]`.

It cross-validates `sojourn classify` with its defaults. Then it fits each class by `sojourn.fit` with no
settings but the model's form (5 left-to-right states of 2 Gaussians), which must never end in NaN.
"""

import argparse
import csv
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np

import sojourn as sj
from sojourn import cli
from sojourn.files.audio import read_features
from sojourn.tasks.classifier import SequenceClassifier

FOLDS = 5


def run(*arguments):
    with suppress(SystemExit), redirect_stdout(None):
        cli.main(["classify", *map(str, arguments)])


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])


def held_out(rows, fold):
    """A classifier trained without every fifth row, and its results on those."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, model, result = (Path(folder, name) for name in ("a.csv", "b.csv", "c.json", "d.csv"))
        write(train, [row for at, row in enumerate(rows) if at % FOLDS != fold])
        write(test, rows[fold::FOLDS])
        run("train", train, "-o", model)
        run("apply", model, test, "-o", result)
        return SequenceClassifier.load(model), read(result)


def draw(classifier, row, path):
    """A held-out recording, its best path through its own class's model, and every class's score."""
    from matplotlib import pyplot

    x = read_features(Path(row["path"]))
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3), width_ratios=(2, 1), layout="constrained")
    cepstra = (x[:, :13] - x[:, :13].mean(axis=0)) / x[:, :13].std(axis=0)
    left.imshow(cepstra.T, cmap="RdBu_r", aspect="auto", origin="lower", extent=(0, 10 * len(x), -0.5, 12.5))
    stays = classifier.models[row["label"]].decode(x).segments()
    left.vlines([10 * stay.start for stay in stays[1:]], -0.5, 12.5, color="black")
    top = left.secondary_xaxis("top", xlabel=f"state in the model of \u201c{row['label']}\u201d")
    top.set_xticks([5 * (stay.start + stay.stop) for stay in stays], [stay.state for stay in stays])
    left.set(xlabel="milliseconds", ylabel="MFCC (standardised)")
    scores = classifier.log_likelihoods(x)[0] / len(x)
    right.scatter(classifier.classes, scores, c=np.where(scores == scores.max(), "#D55E00", "#0072B2"))
    right.set(xlabel="class", ylabel="log-likelihood per frame")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("--classes", type=int, help="use only so many, for a quick run")
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()
    rows = [((options.list.parent / row["path"]).resolve(), row["label"]) for row in read(options.list)]
    classes = sorted({label for _, label in rows})[: options.classes]
    rows = [row for row in rows if row[1] in classes]

    folds = [held_out(rows, fold) for fold in range(FOLDS)]
    right = sum(row["predicted"] == row["label"] for _, results in folds for row in results)
    print(f"{FOLDS}-fold cross-validation: {right} of {len(rows)} right", flush=True)
    if options.plot:
        draw(folds[0][0], folds[0][1][0], options.plot)

    for name in classes:
        x = [read_features(path) for path, label in rows if label == name]
        fit = sj.fit(x, sj.Mixture(sj.Gaussian(structure="diag"), 2), 5, transitions=sj.LeftToRight())
        finite = np.isfinite(fit.log_likelihood) and all(np.isfinite(p.value).all() for p in fit.model.walk())
        print(f"{name}: log-likelihood {fit.log_likelihood:.1f}, converged {fit.converged}, finite {finite}")
        if not finite:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
