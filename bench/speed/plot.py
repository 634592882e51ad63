"""One picture, with a panel of median times for each section."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from speed.baseline import VERSION
from speed.report import Report, duration

# Text stays text, which keeps an SVG small.
STYLE = {"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "cknn"}
ROW_INCHES = 0.19
TITLE_ROWS = 3
CURVE_ROWS = 9
OURS, BASELINE, THEIRS = "#1f6fb2", "#9cc3e4", "#a8adb3"


def save(reports: Sequence[Report], path: Path) -> None:
    heights = [
        CURVE_ROWS if report.curves else sum(len(list(group)) for group in report.groups)
        for report in reports
    ]
    with matplotlib.rc_context(STYLE):
        inches = ROW_INCHES * (sum(heights) + TITLE_ROWS * len(reports))
        figure = Figure(figsize=(7.5, inches), layout="constrained")
        grid = figure.add_gridspec(len(reports), 1, height_ratios=heights)
        for index, report in enumerate(reports):
            if report.curves:
                _draw_curves(figure.add_subfigure(grid[index]), report)
            else:
                _draw_bars(figure.add_subfigure(grid[index]).add_subplot(), report)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110, metadata={"Date": None})


def _draw_bars(axes: Axes, report: Report) -> None:
    results = [result for group in report.groups for result in group]
    medians = [result.median for result in results]
    bars = axes.barh(
        range(len(results)),
        medians,
        tick_label=[result.name for result in results],
        color=[_color(result.name) for result in results],
    )
    axes.bar_label(bars, [duration(median) for median in medians], padding=3)
    # Exact scans in SQL would flatten every other bar of a linear scale.
    wide = max(medians) > 30 * min(medians)
    if wide:
        axes.set_xscale("log")
        axes.set_xlim(left=min(medians) / 2)
    axes.set_title(report.title + " (log scale)" * wide, loc="left", weight="bold")
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.xaxis.set_visible(False)
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def _draw_curves(figure: SubFigure, report: Report) -> None:
    figure.suptitle(f"{report.title}: seconds", x=0, ha="left", weight="bold")
    for index, (work, curves) in enumerate(report.curves.items()):
        axes = figure.add_subplot(1, len(report.curves), index + 1)
        for name, seconds in curves.items():
            axes.plot(list(seconds), list(seconds.values()), "o-", color=_color(name), label=name)
            axes.set_xticks(list(seconds))
        axes.set(title=work, xlabel="cores", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)


def _color(name: str) -> str:
    if name.startswith(f"cknn {VERSION}"):
        return BASELINE
    return OURS if name.startswith("cknn") else THEIRS
