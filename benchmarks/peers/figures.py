"""One task's results as Markdown tables, and as a plot of quality against cost."""

import math
from html import escape
from itertools import combinations
from statistics import fmean, stdev

LEFT, RIGHT, TOP, BOTTOM = 50, 690, 20, 320
OURS, THEIRS = "#c2571a", "#1f5fa8"
LABEL_HEIGHT, LABEL_WIDTH = 14, 190


def wilson(right, cases, z=1.96):
    """A 95% interval for a share."""
    spread = z * math.sqrt(right * (cases - right) / cases + z**2 / 4)
    return [(right + z**2 / 2 + side * spread) / (cases + z**2) for side in (-1, 1)]


def table(results):
    yield (
        "| System | Wholly right | 95% interval | Mean score | Learning calls | Writer's calls | Writer's tokens "
        "| Tokens an answer | CPU: learning | CPU: an answer |"
    )
    yield "|---" * 10 + "|"
    for name, row in results.items():
        learning, writing, answering, cases = row["learning"], row["writing"], row["answering"], row["cases"]
        low, high = wilson(row["right"], cases)
        yield (
            f"| {name} | {row['right'] / cases:.1%} | {low:.0%} to {high:.0%} | {row['mean']:.1%} "
            f"| {learning['calls']:,} | {writing['calls']:,} | {writing['tokens']:,} "
            f"| {answering['tokens'] / cases:,.0f} "
            f"| {_seconds(learning):,.0f} s | {_seconds(answering) / cases:.2f} s |"
        )


def differences(results, z=1.96):
    """Between the mean scores of each two systems, paired by test row, with the normal approximation's interval."""
    if len(results) > 1:
        yield "| System | Against | Points | 95% interval | Rows better | Rows worse |"
        yield "|---" * 6 + "|"
    for (other, theirs), (name, row) in combinations(results.items(), 2):
        gains = [100 * (a["score"] - b["score"]) for a, b in zip(row["results"], theirs["results"], strict=True)]
        mean, spread = fmean(gains), z * stdev(gains) / math.sqrt(len(gains)) if len(gains) > 1 else math.inf
        yield (
            f"| {name} | {other} | {mean:+.1f} | {mean - spread:+.1f} to {mean + spread:+.1f} "
            f"| {sum(gain > 0 for gain in gains)} | {sum(gain < 0 for gain in gains)} |"
        )


def plot(results):
    widest = 200 * math.ceil(max(row["answering"]["tokens"] / row["cases"] for row in results.values()) / 150 + 0.01)

    def x(tokens):
        return round(LEFT + 10 + (RIGHT - LEFT - 10) * tokens / widest)

    def y(share):
        return round(BOTTOM - (BOTTOM - TOP) * share)

    yield '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 370" font-family="sans-serif" font-size="12">'
    yield '<rect width="720" height="370" fill="white"/>'
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path d="M{LEFT} {y(share)}H{RIGHT}" stroke="#e2e2e2"/>'
        yield f'<text x="{LEFT - 8}" y="{y(share) + 4}" text-anchor="end">{share:.0%}</text>'
    for tokens in range(0, widest + 1, 200):
        yield f'<text x="{x(tokens)}" y="{BOTTOM + 18}" text-anchor="middle">{tokens:,}</text>'
    yield f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 38}" text-anchor="middle">Tokens an answer</text>'
    dots = {
        name: (x(row["answering"]["tokens"] / row["cases"]), y(row["right"] / row["cases"]))
        for name, row in results.items()
    }
    labels = []
    for name, row in sorted(results.items(), key=lambda item: -item[1]["right"]):
        (at, level), (low, high) = dots[name], wilson(row["right"], row["cases"])
        is_crowded = any(0 < right - at < LABEL_WIDTH and abs(other - level) < 25 for right, other in dots.values())
        side, anchor = (-1, "end") if is_crowded and at > LEFT + LABEL_WIDTH else (1, "start")
        middle, colour = at + side * LABEL_WIDTH / 2, OURS if name.startswith("asi") else THEIRS
        taken = (line for other, line in labels if abs(other - middle) < LABEL_WIDTH)
        line = max([level - 20, *(above + LABEL_HEIGHT for above in taken)])
        labels.append((middle, line))
        leader = f"M{at} {level}L{at + 28 * side} {line}"
        yield f'<path d="M{at} {y(low)}V{y(high)}{leader}" stroke="{colour}" opacity=".4"/>'
        yield f'<circle cx="{at}" cy="{level}" r="4" fill="{colour}"/>'
        yield f'<text x="{at + 31 * side}" y="{line + 4}" text-anchor="{anchor}" fill="{colour}">{escape(name)}</text>'
    yield "</svg>"


def _seconds(reading):
    return reading["model_seconds"] + reading["own_seconds"]
