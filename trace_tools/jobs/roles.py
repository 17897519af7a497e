"""The roles of a job table's columns, and the names that leave no doubt of them."""

from trace_tools.tables import roles, units
from trace_tools.tables.roles import AT, Role, moment

_OF = "(?:job|task|pod|vm|resources?|resourcelist)?"
_ASKED = "(?:plan(?:ned)?|req(?:uest(?:ed|s)?|uired)?|alloc(?:ated)?|n|nr|num|number|count|total)*"
_PER = "(?:per(?:node|host|task|instance|pod|worker|replica|rank|socket|executor|vm))?"
_LENGTH = "(?:time|duration|runtime|walltime|wallclock)"
_PARTS = "(?:node|host|machine|server|task|worker|pod|executor|vm|container|rank|socket)"
_SHARE = "(?:fraction|frac|share|portion|ratio)"
_BY_LAYOUT = "(?!)"


def _length(names: str) -> Role:
    return Role(f"{_OF}(?:{names})", units.TIME, hint="dur|time|len|sec|min|hour")


ROLES = {
    "arrival": moment(
        f"{_OF}(?:time)?(?:arrival|arrived?|submit(?:ted)?|submission|created?|creation|(?:en)?queued){AT}"
    ),
    "start": moment(
        f"{_OF}(?:time)?(?:run|exec|execution)?(?:start(?:ed|ing)?|beg[ia]n|scheduled|launch(?:ed)?){AT}"
    ),
    "end": moment(
        f"{_OF}(?:time)?(?:end(?:ed|ingtime)?|finish(?:ed|ing)?|stop(?:ped)?|complet(?:ed|ion)"
        f"|delet(?:ed|ion)){AT}"
    ),
    "deadline": moment(f"{_OF}(?:deadline|due){AT}"),
    "duration": _length(
        "(?:actual)?(?:duration|dur|length|elapsed(?:raw|time)?|(?:run|running|wall|service|exec"
        "|execution)(?:time|duration))"
    ),
    "wait": _length(
        "(?:wait(?:ing)?|queue(?:ing)?|queuing)(?:time|duration|delay|wait)|wait(?:ed)?"
    ),
    "estimate": _length(
        f"estimate|(?:estimated?|est|expected|req(?:uested)?){_LENGTH}"
        f"|{_LENGTH}(?:estimate|limit|req(?:uest(?:ed)?)?)"
    ),
    "due_in": _length("duein"),
    "cpu": Role(
        f"{_OF}{_ASKED}(?:(?:v|m|milli)?(?:cpus?|(?:cpu)?cores?)|procs|processors){_ASKED}{_PER}|ppn",
        units.CORES,
        hint="cpu|core|proc|slot",
    ),
    "memory": Role(
        f"{_OF}{_ASKED}(?:mem|memory|ram){_ASKED}(?:{_PER}|per(?:cpu|core))", units.MEMORY
    ),
    "gpus": Role(f"{_OF}{_ASKED}(?:limits)?(?:nvidiacom|amdcom)?gpus?{_ASKED}{_PER}", units.CARDS),
    "gpu_share": Role(
        f"{_OF}{_ASKED}(?:v?gpus?{_ASKED}{_SHARE}|{_SHARE}(?:al)?gpus?){_ASKED}", units.CARDS
    ),
    "gpu_models": Role("gpu(?:models?|types?|spec)"),
    "instances": Role(
        "(?:n|num|number)?(?:instances|replicas|copies)|count|(?:inst|instance|replica)(?:num|count)",
        units.NUMBER,
    ),
    "gang": Role("(?:is)?gang"),
    "priority": Role(f"{_OF}(?:priority|prio)(?:class|level)?(?:name)?", units.NUMBER),
    "class": Role("qos(?:class)?|class|tier"),  # the priority, once the user gives an order
    "site": roles.SITE,
    "id": Role("(?:job|pod|vm)?(?:id|uid|uuid)|job(?:number|no)?|pod"),
    "asked_cpu": Role(_BY_LAYOUT, units.NUMBER),
    "nodes": Role(_BY_LAYOUT, units.NUMBER),
    "event": Role(_BY_LAYOUT, units.NUMBER),
    **dict.fromkeys(("key", "step", "tres", "asked_tres", "asked_memory"), Role(_BY_LAYOUT)),
}
# What tells apart the rows of one job
PART = Role(
    "(?:job)?(?:array)?(?:task|instance|inst|array|step|worker|replica|container|rank|attempt|try"
    "|stage|role|cluster|namespace|node|host|machine)(?:id|name|index|idx|no)?|index|name"
)
# What a job's size may have to be multiplied by
FACTOR = Role(
    f"{_ASKED}(?:nodes?|{_PARTS}s){_ASKED}(?:used|pernode)?|{_PARTS}(?:count|ct|cnt|num)"
    "|parallelism|worldsize|arraysize|qty|quantity"
)
