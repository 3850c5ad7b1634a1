"""Renders a run's losses as an SVG plot and as TensorBoard event files."""

import math
import time
from itertools import batched
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element, tostring

from causalchapter.metrics.svg import add_element, create_svg
from causalchapter.training.history import LossHistory, StepLosses

PLOT_LEFT = 70
PLOT_WIDTH = 620
PLOT_HEIGHT = 160
PANEL_HEIGHT = 230
#: One step's loss depends mostly on its lectures, so the training curve has at most this many means.
MAX_POINT_COUNT = 40
TRAINING_COLOR = "#56657a"
VALIDATION_COLOR = "#c4620a"
AXIS_COLOR = "#c8ccd2"

#: A step and a loss.
Point = tuple[float, float]


def render_loss_plot(history: LossHistory) -> bytes:
    """One panel for each loss, with a dashed line at the step whose weights were kept."""
    names = list(dict.fromkeys(name for entry in history.training for name in entry.losses))
    svg = create_svg(PLOT_LEFT + PLOT_WIDTH + 30, 30 + PANEL_HEIGHT * len(names))
    add_element(svg, "text", "■ training", x=PLOT_LEFT, y=24, fill=TRAINING_COLOR)
    if history.validation:
        add_element(svg, "text", "■ validation", x=PLOT_LEFT + 90, y=24, fill=VALIDATION_COLOR)
    add_element(svg, "text", f"Dashed: step {history.best_step:,}, whose weights were kept", x=PLOT_LEFT + 200, y=24)
    for index, name in enumerate(names):
        panel = add_element(svg, "g", transform=f"translate({PLOT_LEFT} {65 + index * PANEL_HEIGHT})")
        _draw_panel(panel, history, name)
    return tostring(svg, "utf-8")


def _draw_panel(panel: Element, history: LossHistory, name: str) -> None:
    curves = {
        TRAINING_COLOR: _average_points(_get_points(history.training, name)),
        VALIDATION_COLOR: _get_points(history.validation, name),
    }
    step_count = len(history.training)
    max_loss = 1.05 * max(loss for points in curves.values() for _, loss in points) or 1.0
    add_element(panel, "text", f"{name.capitalize()} loss, by step", y=-10, style="font-weight:bold")
    for fraction in (0, 0.5, 1):
        y = PLOT_HEIGHT * (1 - fraction)
        add_element(panel, "line", x2=PLOT_WIDTH, y1=y, y2=y, stroke=AXIS_COLOR)
        add_element(panel, "text", f"{fraction * max_loss:.3g}", x=-8, y=y + 4, style="text-anchor:end")
    for tick_step in {0, step_count // 2, step_count}:
        x = PLOT_WIDTH * tick_step / step_count
        add_element(panel, "text", f"{tick_step:,}", x=f"{x:.1f}", y=PLOT_HEIGHT + 18, style="text-anchor:middle")
    best_x = f"{PLOT_WIDTH * history.best_step / step_count:.1f}"
    add_element(panel, "line", x1=best_x, x2=best_x, y2=PLOT_HEIGHT, style="stroke:black;stroke-dasharray:4")

    for color, points in curves.items():
        pixels = [
            (f"{PLOT_WIDTH * step / step_count:.1f}", f"{PLOT_HEIGHT * (1 - loss / max_loss):.1f}")
            for step, loss in points
        ]
        add_element(panel, "polyline", points=" ".join(map(",".join, pixels)), fill="none", stroke=color)
        for (step, loss), (center_x, center_y) in zip(points, pixels, strict=True):
            marker = add_element(panel, "circle", cx=center_x, cy=center_y, r=2.5, fill=color)
            add_element(marker, "title", f"Step {step:,.0f}: {loss:.4f}")


def _get_points(entries: list[StepLosses], name: str) -> list[Point]:
    return [(entry.step, entry.losses[name]) for entry in entries if name in entry.losses]


def _average_points(points: list[Point]) -> list[Point]:
    groups = batched(points, math.ceil(len(points) / MAX_POINT_COUNT))
    return [(fmean(step for step, _ in group), fmean(loss for _, loss in group)) for group in groups]


def render_event_file(entries: list[StepLosses]) -> bytes:
    """TensorBoard's format. `SummaryWriter` would start a helper process for its queue."""
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    with TemporaryDirectory() as directory:
        writer = EventsWriter(f"{directory}/events")
        for entry in entries:
            for name, value in entry.losses.items():
                writer.write_event(Event(wall_time=time.time(), step=entry.step, summary=scalar(f"loss/{name}", value)))
        writer.close()
        return next(Path(directory).iterdir()).read_bytes()
