"""What a run has to tell: notes for the report, and the time of each stage."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class RunLog:
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)


_journal: ContextVar[RunLog | None] = ContextVar("journal", default=None)
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextmanager
def recording() -> Iterator[RunLog]:
    """Collect the notes made inside the block. Stage times also add up in the enclosing journal."""
    outer = _journal.get()
    journal = RunLog(seconds=outer.seconds if outer else {})
    token = _journal.set(journal)
    try:
        yield journal
    finally:
        _journal.reset(token)


def note(sentence: str) -> None:
    """Tell the user, in the summary and the report, of something that was decided for them."""
    if (journal := _journal.get()) and sentence not in journal.notes:
        journal.notes.append(sentence)


def progress(text: str) -> None:
    """Say what is running now. Only a terminal shows it."""
    if show := listener.get():
        show(text)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Show the block as progress, and add its time to that of the stage of this name."""
    progress(name)
    start = time.perf_counter()
    yield
    if journal := _journal.get():
        journal.seconds[name] = journal.seconds.get(name, 0.0) + time.perf_counter() - start
