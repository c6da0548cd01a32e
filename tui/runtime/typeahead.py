"""Serialise key events, so that a burst of keys from a slow connection acts like keys typed one by one."""

import asyncio
from collections import deque
from contextlib import suppress

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

WIDGET_TIMEOUT_SECONDS = 1.0
DRAIN_PASS_COUNT = 3
"""One pass each for the key event, the messages that it posts, and the messages that those post."""


class TypeaheadApp(App[None]):
    """An app that dispatches a key only after the previous key has taken effect.

    Textual sends a key to the widget that has the focus on arrival. Without the queue, characters that
    follow a key that opens an input field would miss the field and trigger key bindings.
    """

    def __init__(self, ansi_color: bool) -> None:
        super().__init__(ansi_color=ansi_color)
        self._key_queue: deque[events.Event] = deque()

    async def on_event(self, event: events.Event) -> None:
        is_new_input = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not is_new_input or (self._key_queue and event is self._key_queue[0]):
            await super().on_event(event)
            return
        self._key_queue.append(event)
        if len(self._key_queue) == 1:
            self.run_worker(self._dispatch_queued_keys(), group="keys")

    async def _dispatch_queued_keys(self) -> None:
        while self._key_queue:
            self.post_message(self._key_queue[0])
            for _ in range(DRAIN_PASS_COUNT):
                await _drain_messages(self)
                for node in (self.focused or self.screen).ancestors_with_self:
                    await _drain_messages(node)
            self._key_queue.popleft()


async def _drain_messages(node: MessagePump) -> None:
    """Wait until `node` has handled its queued messages. A widget that is being removed may time out."""
    drained = asyncio.Event()
    if node.call_later(drained.set):
        with suppress(TimeoutError):
            await asyncio.wait_for(drained.wait(), None if isinstance(node, App) else WIDGET_TIMEOUT_SECONDS)
