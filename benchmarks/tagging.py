"""Accuracy and speed beside NLTK's TnT: `python benchmarks/tagging.py TRAIN.conllu... [--test FILE]`.

The target is to tag faster than TnT. Without --test, every fifth run of 100 training sentences is held out.
Kernels are compiled beforehand. The first pass includes whatever else a tagger builds on first use.
"""

import argparse
import time
from itertools import chain

import numpy as np
from nltk.tag.tnt import TnT

from sojourn.files.treebank import read_tagged
from sojourn.tasks.tagging import Tagger


def train_sojourn(sentences):
    return Tagger.fit(sentences).tag


def train_tnt(sentences):
    (tagger := TnT(C=True)).train(sentences)
    return lambda texts: [[tag for _, tag in tagged] for tagged in tagger.tagdata(texts)]


def timed(function, argument):
    began = time.perf_counter()
    return function(argument), time.perf_counter() - began


def draw(shares, path):
    from matplotlib import pyplot

    from sojourn.plot.style import state_colors

    figure, ax = pyplot.subplots(figsize=(7, 2.6), layout="constrained")
    for shift, color, (name, own) in zip((-0.2, 0.2), state_colors(2), shares.items(), strict=True):
        bars = ax.barh(np.arange(3) + shift, 100 * (1 - np.array(own)), 0.38, color=color, label=name)
        ax.bar_label(bars, fmt="%.1f%%", padding=3)
    ax.set_yticks(range(3), ["all words", "seen in training", "never seen"])
    ax.set_xlabel("words tagged wrongly (%)")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", nargs="+")
    parser.add_argument("--test")
    parser.add_argument("--sentences", type=int, help="use only so many of each, for a quick run")
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()

    train = [sentence for path in options.train for sentence in read_tagged(path)]
    if options.test:
        test = list(read_tagged(options.test))
    else:
        test, train = (
            [s for at, s in enumerate(train) if (at // 100 % 5 == 0) == out] for out in (True, False)
        )
    train, test = train[: options.sentences], test[: options.sentences]
    texts, seen = [[word for word, _ in sentence] for sentence in test], {word for word, _ in chain(*train)}
    words, truth = map(np.array, zip(*chain(*test), strict=True))
    is_seen = np.array([word in seen for word in words])
    train_sojourn(train[:10])(texts[:10])

    print(f"{len(words):,} words, {1 - is_seen.mean():.1%} of them never seen in training")
    print("           right    seen  unseen   train s   first pass s   later pass s   words/s")
    shares = {}
    for name, learn in {"sojourn": train_sojourn, "TnT": train_tnt}.items():
        tag, training = timed(learn, train)
        tags, first = timed(tag, texts)
        later = min(timed(tag, texts)[1] for _ in range(3))
        right = np.array(list(chain(*tags))) == truth
        shares[name] = right.mean(), right[is_seen].mean(), right[~is_seen].mean()
        accuracy = "".join(f"{share:8.2%}" for share in shares[name])
        print(f"{name:8}{accuracy}{training:10.2f}{first:15.2f}{later:15.2f}{len(words) / later:10,.0f}")
    if options.plot:
        draw(shares, options.plot)


if __name__ == "__main__":
    main()
