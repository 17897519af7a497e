"""Local times as moments, across the changes of the clock."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from trace_tools.errors import TraceError

NAMED = {
    **dict.fromkeys(("utc", "gmt"), "UTC"),
    **dict.fromkeys(("cet", "cest"), "Europe/Berlin"),
    **dict.fromkeys(("eet", "eest"), "Europe/Athens"),
    "wet": "Europe/Lisbon",
}
# These mean several zones, or one with or without summer time.
UNCLEAR = {"local", "bst", "ist", "jst", "aest", "aedt", "daylight", "eastern", "pacific"} | {
    zone + season + "t" for zone in "ecmp" for season in "sdp"
}
# Between them, these change their clocks at the same local hours as most zones do.
CHANGING = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)
SPELT = re.compile(  # in a column's name
    r"(?i:UTC|GMT) ?[+-] ?\d\d?(?::?\d\d)?"
    r"|(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific|US)/[\w/-]+"
)
DAY_S = 86_400
QUARTER_S = 900  # every change of a clock falls on a quarter of an hour
EPOCH = datetime(1970, 1, 1)


def find_zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        minutes = 60 * int(offset[2]) + int(offset[3] or 0)
        return timezone(timedelta(minutes=minutes if offset[1] == "+" else -minutes))
    try:
        return ZoneInfo(NAMED.get(name.lower(), name))
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise TraceError(
            f"there is no time zone {name!r}: write it like Europe/Berlin, UTC or +05:30"
        ) from error


def is_zone(name: str) -> bool:
    try:
        return name.lower() not in UNCLEAR and bool(find_zone(name))
    except TraceError:
        return False


def _offsets_s(local_s: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Return float64[2, times]: the offset from UTC before and after any change at that time."""
    quarters, places = np.unique(
        np.nan_to_num(local_s).clip(0, 2**33) // QUARTER_S, return_inverse=True
    )
    clocks = [EPOCH + timedelta(seconds=quarter * QUARTER_S) for quarter in quarters.tolist()]
    offsets = [
        [
            (zone.utcoffset(clock.replace(fold=fold)) or timedelta()).total_seconds()
            for clock in clocks
        ]
        for fold in (0, 1)
    ]
    return np.array(offsets)[:, places]


def to_utc(local_s: np.ndarray, zone: tzinfo, series: np.ndarray | None = None) -> np.ndarray:
    """A time that the clock skips is NaN. One that it shows twice is the first of the two.

    With `series`, which numbers each row's own, it is the second once that series steps back.
    """
    before, after = _offsets_s(local_s, zone)
    time_s = np.where(before < after, np.nan, local_s - before)
    if series is not None:
        latest: dict[tuple[int, float], float] = {}
        twice = np.flatnonzero(before > after).tolist()
        if twice and _newest_first(local_s, series):
            twice.reverse()
        for row in twice:
            night = series[row], local_s[row] // DAY_S
            if local_s[row] <= latest.get(night, -np.inf):
                time_s[row] = local_s[row] - after[row]
            else:
                latest[night] = local_s[row]
    return time_s


def _newest_first(local_s: np.ndarray, series: np.ndarray) -> bool:
    steps_s = np.diff(local_s[np.argsort(series, kind="stable")])
    return bool(np.count_nonzero(steps_s < 0) > np.count_nonzero(steps_s > 0))


def changing_days(midnight_s: np.ndarray, zone: tzinfo) -> dict[float, float]:
    """Return the days on which the clock changes, each with its length."""
    days_s = np.unique(midnight_s[np.isfinite(midnight_s)])
    if not len(days_s):
        return {}
    lengths_s = DAY_S + _offsets_s(days_s, zone)[0] - _offsets_s(days_s + DAY_S, zone)[0]
    changing = lengths_s != DAY_S
    return dict(zip(days_s[changing].tolist(), lengths_s[changing].tolist(), strict=True))


def counted_days(midnight_s: np.ndarray, local_s: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Return the moments of numbered hours that don't follow the clock, and NaN for the others.

    Counted from midnight, a short day has the skipped hour but no 24th, and a long one a 25th.
    """
    time_s = np.full(len(local_s), np.nan)
    for day_s, length_s in changing_days(midnight_s, zone).items():
        (rows,) = np.nonzero((midnight_s == day_s) & np.isfinite(local_s))
        if not len(rows):
            continue
        since_s, start_s = local_s[rows] - day_s, day_s - _offsets_s(np.array([day_s]), zone)[0, 0]
        before, after = _offsets_s(local_s[rows], zone)
        extra, twice = since_s >= DAY_S, before > after
        if np.any(twice[:-1] & extra[1:]):  # a 25th hour that is listed as the repeated one
            time_s[rows[extra]] = start_s + since_s[twice].min() + 3_600 + since_s[extra] - DAY_S
        elif since_s.max() < length_s and (extra.any() or np.any(before < after)):
            time_s[rows] = start_s + since_s
    return time_s


def check_no_counted_day(midnight_s: np.ndarray, local_s: np.ndarray) -> None:
    """Raise if numbered hours without a zone give a day just the length that it has in one."""
    hours = (local_s - midnight_s) // 3_600 + 1
    days_s = midnight_s[hours == 25]
    if np.any(hours == 24):
        short_s = np.setdiff1d(midnight_s[hours == 23], midnight_s[hours == 24])
        days_s = np.append(days_s, short_s[short_s < np.nanmax(midnight_s)])  # the last may be cut
    for zone in CHANGING if len(days_s) else ():
        for day_s, length_s in changing_days(days_s, ZoneInfo(zone)).items():
            if np.nanmax(hours[midnight_s == day_s]) * 3_600 == length_s:
                raise TraceError(
                    f"{EPOCH + timedelta(seconds=day_s):%Y-%m-%d} has {length_s / 3_600:g} hours, "
                    f"as in {zone} and zones like it, so the times look local: pass --time-zone "
                    f"{zone} or your own zone, or --time-zone UTC"
                )


def check_no_skipped_hour(name: str, hours: np.ndarray) -> None:
    """Raise if the only hour missing around it is one that clocks skip. `hours` are distinct."""
    lone = (hours[3:] - hours[:-3] == 4) & (hours[2:-1] - hours[1:-2] == 2)
    lone = (hours[1:-2][lone] + 1) * 3_600.0
    for zone in CHANGING if len(lone) else ():
        if len(skipped := lone[np.isnan(to_utc(lone, ZoneInfo(zone)))]):
            raise _looks_local(f"{name} has no row", skipped[0], "skip", zone)


def check_no_doubled_hour(name: str, rows: Mapping[int, int]) -> None:
    """Raise if an hour that clocks show twice has far more `rows` than those around it."""
    around = {hour: max(rows.get(hour - 1, 0), rows.get(hour + 1, 0)) for hour in rows}
    doubled_s = 3_600.0 * np.array([h for h in rows if rows[h] > 1.7 * around[h] > 0])
    for zone in CHANGING if len(doubled_s) else ():
        before, after = _offsets_s(doubled_s, ZoneInfo(zone))
        if len(twice_s := doubled_s[before > after]):
            raise _looks_local(f"{name} has twice the rows", twice_s[0], "repeat", zone)


def _looks_local(finding: str, hour_s: float, change: str, zone: str) -> TraceError:
    return TraceError(
        f"{finding} in the hour from {EPOCH + timedelta(seconds=hour_s):%Y-%m-%d %H:%M}, which "
        f"clocks {change} in {zone} and zones like it, so its times look local: pass --time-zone "
        f"{zone} or your own zone, or --time-zone UTC"
    )
