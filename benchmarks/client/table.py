"""Taking turns, and rows of the table."""

from collections.abc import Callable, Mapping
from statistics import median

from benchmarks.client.contenders import CONTENDERS

Samples = dict[str, list[float]]


def take_turns(measures: Mapping[str, Callable[[], float]], turns: int) -> Samples:
    """Alternate the contenders, so that a noisy moment costs them all alike."""
    samples: Samples = {name: [] for name in measures}
    for turn in range(turns):
        for name in sorted(measures, reverse=bool(turn % 2)):
            samples[name].append(measures[name]())
    return samples


def compared(title: str, samples: Samples, digits: int = 0) -> str:
    """A row of medians. Each ratio is the median of the turns' ratios."""
    cells = {}
    for name, values in samples.items():
        cells[name] = f"{median(values):,.{digits}f}"
        if name != "foreshock":
            pairs = zip(samples["foreshock"], values, strict=True)
            cells[name] += f" ({median(ours / theirs for ours, theirs in pairs):.2f}x)"
    return line(title, cells)


def line(title: str, cells: Mapping[str, str]) -> str:
    return f"| {title} | {' | '.join(cells.get(name, '') for name in CONTENDERS)} |"
