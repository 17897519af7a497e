"""The names under which a column plays a role. Only a whole name counts, apart from its unit."""

import re
from dataclasses import dataclass

from trace_tools.tables import units, zones
from trace_tools.tables.shape import words
from trace_tools.tables.units import Units


@dataclass(frozen=True)
class Role:
    """`names` is a pattern for a name in lower case, without spaces and marks.

    A role without `units` holds names. `hint` is found in the names worth suggesting first.
    """

    names: str
    units: Units | None = None
    hint: str = "$^"
    moment: bool = False

    def fits(self, name: str) -> bool:
        own, spare = words(name), {"in", "of"}
        if self.moment:
            spare |= zones.NAMED.keys() | zones.UNCLEAR
        rest = [w for i, w in enumerate(own) if not (self.units and self.units.is_unit(own, i))]
        forms = own, [word for word in rest if word not in spare]
        return any(form and re.fullmatch(self.names, "".join(form)) for form in forms)


def moment(names: str) -> Role:
    return Role(names, units.TIME, hint="time|date|stamp|when|day", moment=True)


AT = "(?:date|time|stamp|ts|at|on|epoch|unix)*"
CLOCK = "(?:t|ts|dt|(?:unix|epoch|date|datum|time|stamp){1,4})"
COUNT = "(?:n|nr|no|num|number|count|total)*"
HOST = "(?:machine|node|host|server|vm|instance|entity|computer)"

SITE = Role("(?:site|dc|datacent(?:er|re))(?:id|name|code)?")
MACHINE = Role(f"{HOST}(?:id|name|uuid)?|hostnames|nodelist", hint="name|id|box|device")
# `cores_used`, `gpu_cores` and `core` are something else.
CORES = Role(
    f"(?:logical|physical|{HOST})?{COUNT}(?:v?cpus|(?:v|v?cpu)?cores|vcpu|processors){COUNT}"
    "|(?:n|num)v?cpu|(?:v?cpu|(?:cpu)?core)(?:count|num)",
    units.NUMBER,
    hint="cpu|core",
)
TIME = moment(f"(?:sample|event|record|local)?{CLOCK}|mtu")
_PERIOD = "(?:period|interval|hour|window|bucket|valid|delivery|sample|usage)"
START = moment(f"(?:{_PERIOD}|{CLOCK}){{0,3}}(?:start(?:ed|ing)?|begin(?:ning)?|from|von){AT}")
END = moment(
    f"(?:{_PERIOD}|{CLOCK}){{0,3}}(?:end(?:ed|ing)?|stop|finish|to|until|bis){AT}|he"
    f"|.*(?:{_PERIOD}ending|end(?:of)?{_PERIOD}).*"
)
SETTLEMENT = moment("settlementdate")
DATE_PARTS = (
    Role("year|yr|yy|yyyy|jahr"),
    Role("month|mon?|mm|monat"),
    Role("day(?:ofmonth)?|dd|dy|tag"),
)
HOUR = Role(
    "(?:delivery|local|opr|trading)?(?:hour|hr|hh?|stunde)(?:ofday|ending|end|beginning|start)?"
    "(?:num|no|utc|local)?|he"
)
MINUTE = Role("(?:min|minute)(?:ofday)?")
PERIOD = Role("(?:settlement|delivery|trading|opr|time)?(?:period|interval|slot)(?:id|no|num)?")
ZONE = Role("timezone|tz|utcoffset")
_MARKS = r"[-_*:<>()\[\] ]*"


def _summary(names: str) -> str:
    """Return the pattern of an id that is one of these names, alone or as in `Fleet total`."""
    return (
        rf"(?i)^{_MARKS}((grand|sub|cluster|fleet|row|column|overall|cpu)[ _-]?)?({names})"
        r"([ _-](all[ _-])?(all|hosts|machines|nodes|servers|vms|cpu|usage)| ?\(.*\)| of .*)?"
        f"{_MARKS}$"
    )


TOTALS = (  # as a machine's or a job's id
    _summary(
        "total[se]?|sum|summary|average|avg|mean|all|overall|aggregate|gesamt(ergebnis)?|summe"
        "|median|maximum|minimum|mittelwert|durchschnitt|variance|(std?|standard)[ ._]*dev(iation)?"
        r"|([0-9.]+(th)?[ _-]?)?(percentile|quantile)([ _-]?[0-9.]+)?|[0-9.]+ ?%"
    )
    + r"|^\*$|^.* total$"
)
# These name statistics, but also some machines and types of machine.
HIGHEST, LOWEST = _summary("max|peak|highest"), _summary("min|lowest")
SPREAD = _summary("std|count|range")
PERCENTILE = _summary("[pq](05|10|25|50|75|90|95|99|99[.]?9)")
# What a header is made of, to tell it from a title above it.
HEADER_WORDS = re.compile(
    f"{CLOCK}|{HOST}(?:id|name)?|site|job(?:id)?|arrival|submit|start|end|duration|elapsed|"
    "(?:alloc|n|v)?cpus?|cores|gpus?|mem(?:ory)?|instances|priority|count|hour|price|carbon"
)
