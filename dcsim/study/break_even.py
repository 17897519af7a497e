"""Where, along a sweep's first key, a policy stops or starts beating the baseline."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from trace_tools.durations import format_duration, parse_duration
from trace_tools.errors import TraceError

Row = Mapping[str, Any]


def magnitude(value: Any) -> float | None:
    """Return a number as it is and a duration in seconds."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    try:
        return float(parse_duration(str(value)))
    except TraceError:
        return None


def curves(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """Group the rows by policy and the other keys' values, in order along the first key."""
    key, groups = next(iter(rows[0]["point"])), dict[tuple[str, str], list[Row]]()
    for row in sorted(rows, key=lambda row: magnitude(row["point"][key]) or 0):
        others = ", ".join(f"{name} = {v}" for name, v in row["point"].items() if name != key)
        groups.setdefault((row["name"], others), []).append(row)
    return groups


def break_evens(rows: Sequence[Row], baseline: str) -> list[dict[str, Any]]:
    key = next(iter(rows[0]["point"]))
    if key == "seed" or any(magnitude(row["point"][key]) is None for row in rows):
        return []
    return [
        {"name": name, "key": key, "where": others}
        | _break_even(curve, key, name, baseline, others)
        for (name, others), curve in curves(rows).items()
        if name != baseline
    ]


def _zero(sizes: Sequence[float], gains: Sequence[float], near: float) -> float | None:
    """Interpolate where the gain passes through zero, nearest to a given value of the key."""
    crossings = [
        before + (after - before) * gain / (gain - next_gain)
        for (before, gain), (after, next_gain) in pairwise(zip(sizes, gains, strict=True))
        if gain * next_gain < 0
    ]
    return min(crossings, key=lambda size: abs(size - near), default=None)


def _break_even(
    curve: Sequence[Row], key: str, name: str, baseline: str, others: str
) -> dict[str, Any]:
    values = [row["point"][key] for row in curve]
    sizes, wins = (
        [magnitude(value) or 0 for value in values],
        [r["vs_baseline_ci"][0] > 0 for r in curve],
    )
    subject = f"With {others}, {name}" if others else name
    changes = [index for index in range(1, len(wins)) if wins[index] != wins[index - 1]]
    if not changes:
        loses = all(row["vs_baseline_ci"][1] < 0 for row in curve)
        verb = "beats" if wins[0] else "loses to" if loses else "does not detectably beat"
        sentence = f"{subject} {verb} {baseline} at every {key} from {values[0]} to {values[-1]}."
        return {"value": None, "ci": None, "between": None, "sentence": sentence}

    def written(size: float) -> str:
        return format_duration(round(size)) if isinstance(values[0], str) else f"{size:.3g}"

    between, side = values[changes[0] - 1 : changes[0] + 1], "below" if wins[0] else "above"
    near = (sizes[changes[0] - 1] + sizes[changes[0]]) / 2
    value = _zero(sizes, [row["vs_baseline"] for row in curve], near)
    ends = [_zero(sizes, [row["vs_baseline_ci"][end] for row in curve], near) for end in (0, 1)]
    interval = sorted(end for end in ends if end is not None)
    if value is None or len(interval) < 2 or not interval[0] <= value <= interval[1]:
        value, interval = None, []  # the gain fades away, and does not clearly turn into a loss
        where = f"some {key} between {between[0]} and {between[1]}"
    else:
        where = f"{key} = {written(value)} (95% interval {' to '.join(map(written, interval))})"
    again = " That changes again further on: see the table." * (len(changes) > 1)
    return {
        "value": value,
        "ci": interval if len(interval) == 2 else None,
        "between": between,
        "sentence": f"{subject} beats {baseline} {side} {where}.{again}",
    }
