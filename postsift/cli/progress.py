"""Progress bars on standard error, and the check for the `train` extra."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

from postsift.engine.errors import PostsiftError
from postsift.engine.installation import how_to_add
from postsift.engine.training.progress import Track

T = TypeVar("T")
_TRAIN_EXTRA = ("gensim", "matplotlib", "onnx", "sklearn", "torch")


def require_train_extra() -> None:
    if missing := [name for name in _TRAIN_EXTRA if not find_spec(name)]:
        raise PostsiftError(
            f"this needs the train extra ({', '.join(missing)} missing); {how_to_add('train')}"
        )


@contextmanager
def progress_bars() -> Iterator[Track]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = "{task.description:20}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4) as bars:

        def track(steps: Iterable[T], description: str) -> Iterator[T]:
            task = bars.add_task(description, total=None)
            yield from bars.track(steps, task_id=task)
            # A finished bar becomes a plain line, which also suits a log file.
            finished = next(each for each in bars.tasks if each.id == task)
            bars.update(task, total=finished.completed)
            bars.remove_task(task)
            console.print(bars.make_tasks_table([finished]))

        yield track
