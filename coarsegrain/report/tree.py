"""A tree of splits."""

from collections import Counter
from functools import partial

from coarsegrain.core.charts import Split, Tree
from coarsegrain.report.charts import HEIGHT, WIDTH
from coarsegrain.report.svg import INK, PALETTE, Canvas, Figure

MOST_BRANCHES = 16
"""The labels of more would overlap."""
LEFT, RIGHT, TOP, BOTTOM = 16, WIDTH - 84, 12, HEIGHT - 44
"""The edges of the plot in pixels, which leave room for the labels."""


def draw_tree(tree: Tree) -> Figure:
    """The first splits, from left to right. Branches that were merged away are left out."""
    clusters = list(tree.clusters)
    groups = Counter(clusters)  # for each cluster, the final groups that descend from it
    lasting: list[Split] = []
    for split in reversed(tree.splits):
        if groups[split.child]:
            lasting.append(split)
            groups[split.parent] += groups[split.child]
    lasting.reverse()
    shown = lasting[: MOST_BRANCHES - 1]
    rows = [0]
    for split in shown:  # a branch that is drawn takes its groups out of its parent's count
        rows.insert(rows.index(split.parent) + 1, split.child)
        groups[split.parent] -= groups[split.child]

    ticks = {split.step: split.tick for split in shown}
    steps = sorted(ticks)
    x = {step: LEFT + (RIGHT - LEFT) * (place + 0.6) / (len(steps) + 0.4) for place, step in enumerate(steps)}
    y = {cluster: TOP + (BOTTOM - TOP) * (place + 0.5) / len(rows) for place, cluster in enumerate(rows)}
    starts = {0: float(LEFT)} | {split.child: x[split.step] for split in shown}
    last_forks = {split.parent: x[split.step] for split in shown}
    canvas = Canvas(WIDTH, HEIGHT)
    branch = partial(canvas.line, stroke=PALETTE[0], stroke_width=1.6)
    for cluster, start in starts.items():
        end = RIGHT if groups[cluster] else last_forks.get(cluster, start)
        branch((start, y[cluster]), (end, y[cluster]))
        if groups[cluster] == 1 and cluster in clusters:
            canvas.text(RIGHT + 6, y[cluster], f"group {clusters.index(cluster)}", "start", font_size=11)
        elif groups[cluster]:
            canvas.text(RIGHT + 6, y[cluster], f"{groups[cluster]:,} more", "start", font_size=11)
    for split in shown:
        across, height = x[split.step], y[split.parent]
        branch((across, height), (across, y[split.child]))
        canvas.add("circle", split.tip, cx=across, cy=height, r=3.5, fill=PALETTE[1])
    for step in steps[:: 1 + len(steps) // 8]:
        canvas.text(x[step], BOTTOM + 12, ticks[step], font_size=11)
    canvas.text((LEFT + RIGHT) / 2, HEIGHT - 10, tree.x_label, fill=INK)
    caption = tree.caption
    if len(shown) < len(lasting):
        caption += f" The first {len(shown)} of {len(lasting):,} splits are drawn."
    return Figure(tree.title, caption, str(canvas))
