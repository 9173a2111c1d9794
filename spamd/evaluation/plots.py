"""Draw the ROC curve and the distribution of scores. Needs matplotlib, the extra `plot`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from spamd.evaluation.measures import Outcomes

# Told apart by colour-blind readers too.
HAM_COLOUR, SPAM_COLOUR, INK = "#0072b2", "#d55e00", "#222222"

LEAST_SHARE = 1e-4  # the ROC axes cannot reach 0 or 1, so anything beyond lies at their ends
NINES = 6  # the histogram's outer bars hold all that is surer than 0.999999


def save_plot(outcomes: Outcomes, threshold: float, title: str, path: Path) -> None:
    """The format follows from the suffix of `path`."""
    figure = Figure(figsize=(12, 4.8), dpi=120, layout="constrained")
    figure.suptitle(title, fontweight="bold")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    lay_out_roc(left, "ROC curve")
    if (errors := outcomes.ranking_errors()) is not None:
        draw_roc(left, outcomes, label=f"AUC {1 - errors:.5f}", color=INK)
        _mark_threshold(left, outcomes, threshold)
        left.legend(loc="best")
    draw_distribution(right, outcomes, threshold, "Scores")
    figure.savefig(path)


def lay_out_roc(axes: Axes, title: str) -> None:
    """Axes that magnify the top left corner, where all good filters lie."""
    _lay_out(axes, title, "Ham lost", "Spam caught")
    axes.set(xscale="log", yscale="logit")
    axes.set(xlim=(0.8 * LEAST_SHARE, 1), ylim=(0.3, 1 - 0.8 * LEAST_SHARE))
    axes.set_xticks([LEAST_SHARE, 0.001, 0.01, 0.1, 1], ["≤0.01%", "0.1%", "1%", "10%", "100%"])
    axes.set_yticks([0.5, 0.9, 0.99, 0.999, 0.9999], ["50%", "90%", "99%", "99.9%", "≥99.99%"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(NullLocator())


def draw_roc(axes: Axes, outcomes: Outcomes, **style: Any) -> None:
    axes.plot(*map(_within_axes, outcomes.roc()), **style)


def draw_distribution(axes: Axes, outcomes: Outcomes, threshold: float, title: str) -> None:
    """A histogram for each class over the log odds, which are labelled as probabilities."""
    _lay_out(axes, title, "Probability of spam", "Messages")
    reach = NINES * math.log(10)
    edges = np.linspace(-reach, reach, 49)
    for name, members, colour in (
        ("ham", ~outcomes.is_spam, HAM_COLOUR),
        ("spam", outcomes.is_spam, SPAM_COLOUR),
    ):
        counts, _ = np.histogram(outcomes.log_odds[members].clip(-reach, reach), edges)
        label = f"{counts.sum():,} {name}"
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.55, label=label)
    axes.axvline(_log_odds(threshold), color=INK, linestyle="--", label=f"threshold {threshold}")
    ticks = ["0.000001", "0.0001", "0.01", "0.5", "0.99", "0.9999", "0.999999"]
    labels = [f"≤{ticks[0]}", *ticks[1:-1], f"≥{ticks[-1]}"]
    axes.set_xticks([_log_odds(float(tick)) for tick in ticks], labels)
    axes.set(yscale="log", ylim=(0.7, 3 * max(outcomes.ham, outcomes.spam)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.legend(loc="upper center", ncols=3, framealpha=1)


def _mark_threshold(axes: Axes, outcomes: Outcomes, threshold: float) -> None:
    lost = outcomes.ham_lost(threshold) / outcomes.ham
    caught = 1 - outcomes.spam_missed(threshold) / outcomes.spam
    label = f"at {threshold}: {lost:.2%} lost, {caught:.1%} caught"
    axes.plot(_within_axes(lost), _within_axes(caught), "o", color=SPAM_COLOUR, label=label)


def _lay_out(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set(title=title, xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e4e4")


def _within_axes(shares: Any) -> Any:
    return np.clip(shares, LEAST_SHARE, 1 - LEAST_SHARE)


def _log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))
