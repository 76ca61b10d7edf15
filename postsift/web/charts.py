"""The geometry of bar charts. Widths are in percent, so that a chart fits any screen."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

HEIGHT = 160


class Block(NamedTuple):
    kind: str
    top: float
    height: float


class Column(NamedTuple):
    left: float
    width: float
    blocks: list[Block]


class Chart(NamedTuple):
    columns: list[Column]
    # The count at each line of the grid, by its distance from the top.
    grid: dict[float, int]
    height: int = HEIGHT


def stacked(counts: Sequence[Mapping[str, int]], power: float = 1.0) -> Chart:
    """With a `power` below 1, short columns can still be seen beside a very tall one."""
    ceiling = _round_above(max(sum(each.values()) for each in counts))

    def height_of(count: float) -> float:
        return HEIGHT * math.pow(count / ceiling, power)

    columns = []
    for number, parts in enumerate(counts):
        total, top, blocks = sum(parts.values()), float(HEIGHT), []
        for kind, count in parts.items():
            if count:
                top -= (height := max(height_of(total), 2) * count / total)
                blocks.append(Block(kind, round(top, 1), round(height, 1)))
        columns.append(Column(100 * number / len(counts), 100 / len(counts), blocks))
    lines = (0, round(ceiling * 0.5 ** (1 / power)), ceiling)
    return Chart(columns, {round(HEIGHT - height_of(count), 1): count for count in lines})


def _round_above(count: int) -> int:
    """To a number whose half and quarter are whole, and that is not much larger."""
    unit: int = 4 * 10 ** max(len(str(count // 4)) - 1, 0)
    return max(math.ceil(count / unit), 1) * unit
