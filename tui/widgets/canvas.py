"""A scrollable panel for any Rich renderable: charts, tables and text."""

from collections.abc import Callable
from functools import partial

from rich.console import Console, Group, RenderableType
from rich.style import Style
from rich.text import Text
from textual import work
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hpcval.tui.runtime.threads import run_in_thread

type Renderer = Callable[[int, int], RenderableType]
"""A function of the available width and height, in terminal cells."""


class Canvas(ScrollView, can_focus=True):
    """A panel that calls its renderer in a thread, once per size, and scrolls if the output is larger."""

    def __init__(self, id: str | None = None, auto_scroll: bool = False) -> None:
        """With `auto_scroll`, follow the end of the content unless the user has scrolled away from it."""
        super().__init__(id=id)
        self._auto_scroll = auto_scroll
        self._strips: list[Strip] = []
        self._renderer: Renderer = lambda width, height: ""
        self._rendered_key: tuple[Renderer, Size] | None = None

    def set_renderer(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self.on_resize()

    def show_text(self, text: str | RenderableType, style: str | Style = "") -> None:
        self.set_renderer(lambda width, height: Text(text, style) if isinstance(text, str) else text)

    def on_resize(self) -> None:
        key = self._renderer, self.size
        if self.size.width > 1 and self._rendered_key != key:
            self._rendered_key = key
            self._update_strips()

    @work(exclusive=True)
    async def _update_strips(self) -> None:
        strips = await run_in_thread(partial(_render_strips, self.app.console, self._renderer, self.size))
        is_following = self.is_vertical_scroll_end or not self.has_focus
        self._strips = strips
        self.virtual_size = Size(max((strip.cell_length for strip in strips), default=0), len(strips))
        self.refresh()
        if self._auto_scroll and is_following:
            self.scroll_end(animate=False, x_axis=False)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        strip = self._strips[top + y] if top + y < len(self._strips) else Strip([])
        return strip.apply_style(self.rich_style).crop_extend(left, left + self.size.width, self.rich_style)


def _render_strips(console: Console, renderer: Renderer, size: Size) -> list[Strip]:
    """Render at `size`, less one column for the scroll bar. Text with `no_wrap` gets its full width,
    unless it is part of a group and sets `overflow`."""
    available_width = size.width - 1

    def convert_to_strips(renderable: RenderableType, is_root: bool = False) -> list[Strip]:
        if isinstance(renderable, Group):
            return [strip for part in renderable.renderables for strip in convert_to_strips(part)]
        width = available_width
        if isinstance(renderable, Text) and renderable.no_wrap and (is_root or not renderable.overflow):
            width = max(width, max(line.cell_len for line in renderable.split()))
        options = console.options.update(width=width, height=None, highlight=False)
        return [Strip(line) for line in console.render_lines(renderable, options, pad=False)]

    try:
        return convert_to_strips(renderer(available_width, size.height), is_root=True)
    except Exception as error:
        return convert_to_strips(Text(f"Unexpected {type(error).__name__} while rendering: {error}"))
