"""From a price file as it is downloaded to segments, filtered probabilities and a forecast."""

import datetime
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

FIT = "--transform log-return --states"
DAYS = [datetime.date(2020, 3, 1) + datetime.timedelta(day) for day in range(60)]
PRICES = (3000 * np.exp(np.random.default_rng(0).normal(0, 0.01, len(DAYS)).cumsum())).round(2)

# The header, a row for day d at price p, the column to model, and whether the newest row comes first.
DOWNLOADS = {
    "adjusted": ("Date,Open,Close,Adj Close,Volume", "{d},9,8,{p},100", "adj_close", False),
    "time zone": ("Date,Close,Dividends,Stock Splits", "{d} 00:00:00-05:00,{p},0.0,0.0", "close", False),
    "dollars": ("Date,Close/Last,Volume,Open", "{d:%m/%d/%Y},${p},100,$9.50", "Close/Last", True),
    "quoted": (
        '\ufeff"Date","Price","Vol.","Change %"',
        '"{d:%m/%d/%Y}","{p:,}","1.2M","0.5%"',
        "Price",
        True,
    ),
    "yfinance": ("Price,Close,Open\nTicker,^GSPC,^GSPC\nDate,,", "{d},{p},9", "Close", False),
    "tickers": ("Price,Close,Close\nTicker,AAPL,MSFT\nDate,,", "{d},9,{p}", "Close_MSFT", False),
    "spaced": ("Date, Open, Close", "{d:%m/%d/%y}, 9, {p}", "Close", True),
    "pasted": ("Date\tOpen\tClose", "{d:%b %d, %Y}\t9\t{p:,}", "Close", True),
    "timed": ("Date,Close", "{d.month}/{d.day}/{d.year} 16:00:00,{p}", "Close", False),
}


@pytest.mark.parametrize(("header", "row", "column", "newest_first"), DOWNLOADS.values(), ids=DOWNLOADS)
def test_a_download_gives_the_returns_in_order(run, header, row, column, newest_first):
    rows = [row.format(d=day, p=price) for day, price in zip(DAYS, PRICES.tolist(), strict=True)]
    Path("prices.csv").write_text("\n".join([header, *rows[:: -1 if newest_first else 1]]), "utf-8")
    returns = np.diff(np.log(PRICES))
    fitted = run(f"fit prices.csv --column {column} {FIT} 1 -o m.json --json").json
    assert fitted["log_likelihood"] == pytest.approx(norm.logpdf(returns, *norm.fit(returns)).sum())
    assert float(run("forecast m.json prices.csv").rows[0]["mean"]) == pytest.approx(returns.mean())


def test_the_regimes_of_the_s_and_p_500(run, shared_data):
    lines = (shared_data / "sp500_1999_2018.csv").read_text().splitlines(keepends=True)
    Path("all.csv").write_text("".join(lines))
    gaussian = run(f"fit all.csv {FIT} 2 --start free --json").json
    heavy = run(f"fit all.csv {FIT} 2 --start free --emission student-t -o t.json --json").json
    assert gaussian["log_likelihood"] == pytest.approx(16032.353, abs=1e-3)
    assert heavy["log_likelihood"] == pytest.approx(16162.414, abs=1e-2)

    segments = run("decode t.json all.csv --segments").rows
    (volatile,) = (s["state"] for s in segments if s["first"] <= "2008-09-15" and s["last"] >= "2009-03-31")
    (calm,) = (s["state"] for s in segments if s["first"] <= "2017-01-01" and s["last"] >= "2017-12-31")
    assert volatile != calm

    Path("early.csv").write_text("".join(lines[:2200]))
    early, whole = (run(f"decode t.json {n}.csv --probabilities filtered").rows for n in ("early", "all"))
    assert float(early[-1]["p_0"]) == pytest.approx(float(whole[len(early) - 1]["p_0"]))

    ahead = run("forecast t.json all.csv --steps 3").rows
    chances = [float(row[f"p_{volatile}"]) for row in (whole[-1], *ahead)]
    assert 0.93 > chances[0] > chances[1] > chances[2] > chances[3] > 0.85
