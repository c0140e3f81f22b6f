"""Draws each comparison whose target is to beat a peer, from what `run.py --save` wrote."""

from __future__ import annotations

import json
import sys

from matplotlib.figure import Figure

from harness import Row


def main(saved: str, picture: str) -> None:
    with open(saved) as lines:
        rows = [Row(**json.loads(line)) for line in lines]
    bars = {}
    for row in rows:
        ours, peers = row.sides()
        # Of two targets against one peer, the higher comes last and stands.
        for peer, target in sorted(row.targets.items(), key=lambda item: item[1]):
            if target >= 1 and (found := row.closest(ours[0], peer, peers)):
                bars[f"{row.work}, against {found[1]}"] = found[0], target
    ratios, targets = zip(*bars.values(), strict=True)

    figure = Figure(figsize=(12, 1 + 0.28 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if ratio >= target else "#d9822b" for ratio, target in bars.values()]
    axes.barh(list(bars), [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.6)
    axes.scatter(targets, list(bars), marker="|", color="black", s=160, label="target", zorder=3)
    for position, (ratio, target) in enumerate(bars.values()):
        axes.text(max(ratio, target) * 1.12, position, f"{ratio:.3g}x", va="center", size=9)
    axes.set(xscale="log", xlabel="Times better than the peer (orange: short of the target)")
    axes.set_xlim(min(1, *ratios) * 0.9, max(ratios) * 3)
    axes.invert_yaxis()
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
