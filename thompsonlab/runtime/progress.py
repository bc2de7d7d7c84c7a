"""Progress bars and notices, on standard error so that results can be piped."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

REDRAW_SECONDS = 0.2


def notice(message: str) -> None:
    """Tell the user one line, taken as plain text."""
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


def one_line(error: BaseException) -> str:
    """An unexpected error's type and the first line of its message, for a report."""
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first[:300]}"


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs, and yield the function that advances it."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True))
    task = bar.add_task(label, total=total)
    if bar.console.is_jupyter:
        yield from _in_notebook(bar, task)
    else:
        with bar:
            yield functools.partial(bar.advance, task)


def _in_notebook(bar: Progress, task: TaskID) -> Iterator[Callable[[float], None]]:
    """Rich's own display needs ipywidgets. This one does not, and leaves nothing behind."""
    from IPython.display import display

    shown, due = display(bar, display_id=True), 0.0

    def advance(amount: float) -> None:
        nonlocal due
        bar.advance(task, amount)
        if bar.get_time() >= due:
            due = bar.get_time() + REDRAW_SECONDS
            shown.update(bar)

    try:
        yield advance
    finally:
        shown.update({"text/plain": ""}, raw=True)
