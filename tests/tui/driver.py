"""Drive the TUI as a user does: send keys and clicks, and read the screen."""

import asyncio
import re
import time

from hpcval.tui.pages.editor_base import TIMING_GROUP

RUN_FILE_TEXT = """\
# Which flower is it?
[data]
path = "flowers.csv"
target = "kind"
ignore = ["plot"]  # where it grew

[test]
fraction = 0.2

[validation]
folds = 4  # few, to be quick

[[model]]
family = "linear"
degree = [1, 2]
lambda = [0.1, 1, 10]
"""
TIMEOUT_SECONDS = 180
MAX_CURSOR_MOVES = 80


def capture_screen(app):
    strips = app.screen._compositor.render_strips()
    return "\n".join(strip.text.rstrip() for strip in strips) + "\n"


def _is_busy(app):
    """Return whether a message, a layout or a worker other than the timing of sample fits is pending."""
    screen = app.screen
    return (
        any(not worker.is_finished and worker.group != TIMING_GROUP for worker in app.workers)
        or any(node.message_queue_size for node in (app, *screen.walk_children(with_self=True)))
        or screen._callbacks
        or screen._layout_required
    )


async def wait_until_idle(pilot):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    idle_count = 0
    while idle_count < 2:
        assert time.monotonic() < deadline, capture_screen(pilot.app)
        await pilot.pause(0.01)
        idle_count = 0 if _is_busy(pilot.app) else idle_count + 1


async def press_keys(pilot, *keys):
    """Press each key and wait for its effects. Return the final screen."""
    for key in keys:
        await pilot.press(key)
        await wait_until_idle(pilot)
    return capture_screen(pilot.app)


async def type_text(pilot, text):
    await pilot.press(*text)
    await wait_until_idle(pilot)
    return capture_screen(pilot.app)


async def click_text(pilot, text):
    lines = capture_screen(pilot.app).splitlines()
    await pilot.click(offset=next((line.index(text), y) for y, line in enumerate(lines) if text in line))
    await wait_until_idle(pilot)
    return capture_screen(pilot.app)


async def move_to_row(pilot, label):
    """Move the cursor down to the row that starts with `label`."""
    for _ in range(MAX_CURSOR_MOVES):
        if re.search(rf"▸ +(\[.\] )?{re.escape(label)} ", capture_screen(pilot.app)):
            return
        await press_keys(pilot, "down")
    raise AssertionError(f"no row {label!r} in\n{capture_screen(pilot.app)}")


async def wait_for_text(pilot, pattern):
    """Return the first screen that matches the regular expression `pattern`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not re.search(pattern, screen := capture_screen(pilot.app)):
        assert time.monotonic() < deadline, f"timed out waiting for {pattern!r} in\n{screen}"
        await asyncio.sleep(0.1)
    await wait_until_idle(pilot)
    return screen
