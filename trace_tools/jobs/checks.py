"""The reading of a job's times, checked against the rest of its row."""

import re
from dataclasses import replace

import numpy as np

from trace_tools.durations import format_duration, is_dated
from trace_tools.errors import TraceError
from trace_tools.tables import times
from trace_tools.tables.fields import number_field
from trace_tools.tables.options import NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import DAY_S, CountField, middle
from trace_tools.tables.units import TIME

MOST = 0.8  # of the rows, since a job that never ran has odd times
_LENGTH = "(?:time|duration|wall|clock|job|spent)*"
WAITING = Role(f"{_LENGTH}(?:q|queued?|wait(?:ed|ing)?|pending|(?:start)?delay)+{_LENGTH}", TIME)
RUNNING = Role(f"{_LENGTH}(?:run|running|exec|elapsed|used|actual|real)+{_LENGTH}", TIME)
NO_LENGTH = re.compile(r"(?i)cpu|gpu|mem|user|sys|(id|name|count|num|no|\bqueue)$")


def check_times(plan: Plan, assumed: bool) -> None:
    """Raise where the row casts doubt on the times. `assumed`: nothing has stated their unit."""
    sample = {role: own.sample(plan.shape) for role, own in (plan.times | plan.numbers).items()}
    _check_unnamed_end(plan, sample)
    checked = "duration" in sample and "end" in sample
    _check_duration(plan, sample)
    _check_other_moments(plan, sample)
    if "end" in sample:
        sample["duration"] = sample["end"] - sample.get("start", sample["arrival"])
    if "duration" in sample and not checked:
        _check_other_lengths(plan, sample)
    if assumed and "duration" in sample:
        _check_plausible(plan, sample["arrival"], sample["duration"])
    _check_limits(plan, sample)


def _mostly(holds: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether something holds in most of the rows that have these values."""
    known = np.isfinite(values)
    return bool(known.any() and holds[known].mean() >= MOST)


def _arrives_at_start(plan: Plan) -> bool:
    return plan.roles["start"].fits(plan.shape.names[plan.at["arrival"][0]])


def _check_unnamed_end(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Raise if the row's last moment, under an unknown name, comes before the duration is over."""
    if "end" in sample or "duration" not in sample or "duration" in plan.options.columns:
        return
    if not is_dated(middle(sample["arrival"])):  # from zero, a moment looks like any length
        return
    moments = {c: own for c in plan.free if (own := _as_moments(plan, c)) is not None}
    later = sorted(moments, key=lambda column: middle(moments[column] - sample["arrival"]))
    has_start = "start" in sample or _arrives_at_start(plan)
    if not later[0 if has_start else 1 :]:
        return
    start_s = sample.get("start", sample["arrival"]) if has_start else moments[later[-2]]
    span_s = moments[later[-1]] - start_s
    if _mostly((span_s > 0) & (sample["duration"] > 1.05 * span_s + 60), span_s):
        start = {} if has_start else {"start": later[-2]}
        raise plan.doubt(
            f"{plan.shape.label(later[-1])} could be the end, before the duration is over",
            [plan.paste(end=later[-1], **start), plan.paste(duration=plan.at["duration"])],
        )


def _check_other_lengths(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Raise if a column under an unknown name could be the wait, or the time that was used."""
    given, shape = plan.options.columns, plan.shape
    if "duration" in given or "start" in plan.at or "wait" in plan.at:
        return
    for column in plan.free:
        name = shape.names[column]
        waits = "end" in plan.at and "wait" not in given and WAITING.fits(name)
        if NO_LENGTH.search(name) or not (waits or RUNNING.fits(name)):
            continue
        length_s = replace(number_field(shape, column, "."), elapsed=True).sample(shape)
        length_s = length_s * float(TIME.size(TIME.named(words(name)) or "s"))
        within = _mostly((length_s >= 0) & (length_s <= sample["duration"]), length_s)
        if within and middle(length_s) < middle(sample["duration"]) and np.any(length_s > 1):
            role = "wait" if waits else "duration"
            other = NONE if "end" in plan.at else plan.at["duration"]
            raise plan.doubt(
                f"{shape.label(column)} could be how long a job {'waited' if waits else 'ran'}",
                [plan.paste(**{role: column}), plan.paste(**{role: other})],
            )


def _check_duration(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Keep either the duration or the end, and raise if they contradict each other."""
    if "duration" not in sample:
        return
    if "end" in sample:
        duration_s, span_s = (
            sample["duration"],
            sample["end"] - sample.get("start", sample["arrival"]),
        )
        both = np.isfinite(duration_s + span_s) & (span_s >= 0)
        excess_s, room_s = (duration_s - span_s)[both], np.maximum(60, 0.05 * span_s[both])
        # Without a start, the span may hold time in the queue.
        wrong = (np.abs(excess_s) if "start" in sample else excess_s) > room_s
        shares = (
            wrong.mean() if len(wrong) else 0,
            np.abs(excess_s[wrong]).sum() / max(1, span_s[both].sum()),
        )
        if "start" not in sample:
            _check_longer_unit(plan, duration_s[both], span_s[both])
        if max(shares) > 1 - MOST:
            row = np.flatnonzero(both)[wrong.argmax()]
            column = plan.at["duration"][0]
            as_limit = (
                {} if "estimate" in plan.at or excess_s[wrong][0] < 0 else {"estimate": column}
            )
            cures = [
                f"{plan.paste(duration=NONE, **as_limit)} to go by the end",
                f"{plan.paste(duration=column)} to go by the duration",
            ]
            ratio = middle(duration_s[both] / np.maximum(span_s[both], 1))
            for unit in TIME.known if plan.stated_unit("duration") is None else ():
                if abs(ratio * TIME.size(unit) - 1) < 0.05:
                    cures.insert(0, f"--duration-unit {unit}")
            raise plan.doubt(
                f"{plan.label('duration')} gives a job {duration_s[row]:,.0f} s, but "
                f"{plan.label('end')} gives it {span_s[row]:,.0f} s",
                cures,
            )
    for role in ("start", "wait", "end"):
        plan.drop(role)
        sample.pop(role, None)


def _check_longer_unit(plan: Plan, duration_s: np.ndarray, span_s: np.ndarray) -> None:
    """Raise if bare durations would fit before the end as minutes or hours too."""
    bare = plan.units["duration"] == "s" and len(plan.bare_numbers("duration"))
    if not bare or plan.stated_unit("duration") or plan.options.time_unit or not span_s.any():
        return
    for unit in ("h", "m"):
        size_s = float(TIME.size(unit))
        if middle(duration_s) >= 1 and np.all(duration_s * size_s <= 1.05 * span_s + 60):
            raise plan.doubt(
                f"if {plan.label('duration')} counts seconds, every job mostly waits",
                [f"--duration-unit {unit}", "--duration-unit s"],
            )


def _check_other_moments(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Raise if a column under an unknown name holds what could be the start or the arrival."""
    given, arrival_s = plan.options.columns, sample["arrival"]
    lacks_start = "end" in sample and plan.at.keys().isdisjoint(("start", "wait"))
    is_start = _arrives_at_start(plan)
    for column in plan.free:
        time_s = _as_moments(plan, column, any_name=True) if lacks_start else None
        if time_s is not None and "start" not in given:
            later_s, left_s = time_s - arrival_s, sample["end"] - time_s
            between = _mostly((later_s >= 0) & (left_s >= 0), later_s + left_s)
            if between and np.any((later_s > 0) & (left_s > 0)):
                raise plan.doubt(
                    f"{plan.shape.label(column)} could be the start, after a wait",
                    [plan.paste(start=column), plan.paste(start=NONE)],
                )
        time_s = _as_moments(plan, column) if is_start and "arrival" not in given else None
        if (
            time_s is not None
            and _mostly(time_s <= arrival_s, time_s)
            and np.any(time_s < arrival_s)
        ):
            raise plan.doubt(
                f"{plan.shape.label(column)} could be the arrival",
                [plan.paste(arrival=column), plan.paste(arrival=plan.at["arrival"])],
            )


def _as_moments(plan: Plan, column: int, any_name: bool = False) -> np.ndarray | None:
    """Return a column's sample as the arrivals are read, if it could be of their kind.

    On a clock from zero that takes a name like a time's, or with `any_name` values that vary.
    """
    shape, arrival = plan.shape, plan.times["arrival"]
    if not isinstance(arrival, CountField):
        fits = shape.kinds[column] == "d" and not times.holds_days_only(shape, column)
        return (
            replace(arrival, columns=(column,), in_parts=False, counters=(), packed=0).sample(shape)
            if fits
            else None
        )
    if shape.kinds[column] != "n":
        return None
    time_s = replace(arrival, number=number_field(shape, column, arrival.number.decimal)).sample(
        shape
    )
    name = shape.names[column]
    named = bool(re.search(r"(?i)(time|stamp|_at|_ts|ed)$", name))
    varies = len(set(shape.cells(column))) > max(2, len(shape.rows) // 2)
    named |= any_name and varies and not NO_LENGTH.search(name) and not WAITING.fits(name)
    near = is_dated(middle(time_s)) and abs(middle(time_s - arrival.sample(shape))) < 90 * DAY_S
    return time_s if near or (named and not is_dated(middle(arrival.sample(shape)))) else None


def _check_plausible(plan: Plan, arrival_s: np.ndarray, duration_s: np.ndarray) -> None:
    """Raise if seconds, which nothing in the table states, make no sense of its jobs."""
    arrival_s, duration_s = arrival_s[np.isfinite(arrival_s)], duration_s[duration_s > 0]
    if not len(arrival_s) or not len(duration_s):
        return
    usual_s, span_s = middle(duration_s), float(np.ptp(arrival_s))
    label = plan.label("duration" if "duration" in plan.at else "end")
    option = "--duration-unit" if "duration" in plan.at else "--time-unit"
    thousands = len(set(duration_s)) > 2 and not np.any(duration_s % 1_000) and usual_s > DAY_S
    short_s = DAY_S if len(duration_s) > 20 else 3 * DAY_S  # a few jobs show little of the span
    if thousands or usual_s > min(max(5 * span_s, short_s), 14 * DAY_S):
        likely = TIME.by_likelihood(usual_s, DAY_S)[0]
        raise plan.doubt(
            f"if {label} counts seconds, the usual job lasts {usual_s / DAY_S:,.1f} days, "
            f"in a table whose jobs arrive within {format_duration(round(span_s))}",
            [f"{option} {likely}", f"{option} s"],
        )
    if usual_s < 30 and np.mean(duration_s % 1 > 0) > 0.5:
        option = option if is_dated(middle(arrival_s)) else "--time-unit"
        raise plan.doubt(
            f"nothing says what {label} counts, and in seconds the usual job lasts {usual_s:.2g}",
            [f"{option} {unit}" for unit in ("h", "m", "s")],
        )


def _check_limits(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    if "deadline" in sample and middle(sample["deadline"] - sample["arrival"]) < 0:
        raise relative_deadline(plan)
    if "estimate" in sample and "duration" in sample and not plan.stated_unit("estimate"):
        known = sample["estimate"] > 0
        overrun = middle(sample["duration"][known] / sample["estimate"][known]) > 2
        if overrun and len(plan.bare_numbers("estimate")) and not plan.official_unit("estimate"):
            plan.notes.append(
                f"Left out {plan.label('estimate')}, since most jobs outlast it: to keep the "
                "estimates, put their unit in its name, as in time_limit_min."
            )
            plan.drop("estimate")


def relative_deadline(plan: Plan) -> TraceError:
    column = plan.at["deadline"][0]
    return plan.doubt(
        f"{plan.label('deadline')} is not on the clock of the arrivals",
        [f"{plan.paste(due_in=column)} if it counts from each arrival", plan.paste(deadline=NONE)],
    )
