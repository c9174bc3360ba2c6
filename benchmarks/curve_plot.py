"""Draws the log of `learning_curve.py` as an SVG.

python benchmarks/curve_plot.py AGENT/traffic.jsonl > docs/images/learning-curve.svg
"""

import json
import sys
from itertools import groupby
from pathlib import Path
from statistics import fmean

WINDOW = 100
LEFT, RIGHT, TOP, BOTTOM = 50, 700, 40, 260


def shapes(runs):
    def x(number):
        return round(LEFT + (RIGHT - LEFT) * number / len(runs), 1)

    def y(share):
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path d="M{LEFT} {y(share)}H{RIGHT}" stroke="#e2e2e2"/>'
        yield f'<text x="{LEFT - 8}" y="{y(share) + 4}" text-anchor="end">{share:.0%}</text>'
    for number in range(0, len(runs) + 1, 250):
        yield f'<text x="{x(number)}" y="{BOTTOM + 18}" text-anchor="middle">{number:,}</text>'
    start = 0
    for version, served in groupby(runs, key=lambda run: run["version"]):
        scores = [run["right"] for run in served]
        end, mean = start + len(scores), fmean(scores)
        yield f'<path d="M{x(start)} {y(mean)}H{x(end)}" stroke="#c2571a" stroke-width="2"/>'
        yield f'<text x="{x((start + end) / 2)}" y="{TOP + 16}" text-anchor="middle">v{version}: {mean:.0%}</text>'
        yield f'<path d="M{x(end)} {TOP}V{BOTTOM}" stroke="#aaa" stroke-dasharray="3 3"/>'
        start = end
    recent = ((end, fmean(run["right"] for run in runs[end - WINDOW : end])) for end in range(WINDOW, len(runs) + 1, 5))
    points = " ".join(f"{x(end)},{y(share)}" for end, share in recent)
    yield f'<polyline points="{points}" fill="none" stroke="#1f5fa8" stroke-width="2"/>'
    legend = f'<tspan fill="#1f5fa8">in the last {WINDOW} runs</tspan>, and <tspan fill="#c2571a">by version</tspan>'
    yield f'<text x="{LEFT}" y="24">Answers that were right {legend}</text>'
    yield f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 38}" text-anchor="middle">Runs</text>'


def main():
    runs = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 310" font-family="sans-serif" font-size="12">')
    print('<rect width="720" height="310" fill="white"/>', *shapes(runs), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
