"""What the commands find. `to_json` gives the documented keys, of those that apply."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, computed_field, model_validator

from dcsim.model.metrics import Metric
from trace_tools.durations import parse_duration
from trace_tools.errors import TraceError

Interval = tuple[float, float]
SIMULATION_KINDS = ("offloads", "reports", "outcomes", "results")  # of the bytes sent


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)

    def to_json(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude_unset=True)


class Totals(Result):
    """Each metric that applies is a field of its own name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    @property
    def totals(self) -> dict[str, float]:
        return self.__pydantic_extra__

    @property
    def reward(self) -> float:
        return self.totals["reward"]


class Counted(Totals):
    jobs: dict[str, int]  # arrived, local, offloaded and lost
    lost: dict[str, dict[str, int]]  # by cause and priority


class SiteTotals(Counted):
    name: str = ""


class Basis(Result):
    """What a result was measured on. Where returns are exact, none of this applies."""

    episodes: int | None = None
    record: bool = False  # whether that one episode is the replay of a record
    blocks: str | None = None  # of days, that a record's intervals are over
    span_episodes: int | None = None  # that make up the span of a user's own fleet
    site_names: list[str] | None = None
    filled_share: float = 0
    replay: dict[str, int | float] | None = None  # how a job table was altered
    notes: list[str] = []
    stay: bool = False  # whether jobs never leave, so that only their packing matters


class Played(Counted, Basis):
    """One policy's episodes."""

    digest: str = ""
    decisions: int
    sites: list[SiteTotals]
    flows: list[list[float]]  # jobs an episode, from the row's site to the column's


class Simulation(Played):
    policy: str
    processes: int = 1
    seconds: float
    process_seconds: dict[str, float]


class Effort(Result):
    """What training took."""

    episodes: int
    decisions: int
    updates: int
    decomposability: float | None
    process_seconds: dict[str, float]
    messages: int
    bytes_sent: dict[str, int]


class Training(Effort):
    agent: str
    seconds: float
    digest: str
    reward: float
    test: Played | None = None
    gap_closed: float | None = None  # in place of `test`, where returns are exact


class Tuning(Result):
    policy: str
    parameters: dict[str, float]
    validation_reward: float
    untuned_validation_reward: float
    episodes: int
    seconds: float


class Paired(Result):
    """A metric's mean, and its difference from the baseline's on the same episodes."""

    mean: float
    ci: Interval
    vs_baseline: float
    vs_baseline_ci: Interval

    @property
    def detectable(self) -> bool:
        return not self.vs_baseline_ci[0] <= 0 <= self.vs_baseline_ci[1]

    def wins(self, metric: Metric) -> bool:
        """Say whether it is detectably better than the baseline."""
        return self.detectable and (self.vs_baseline > 0) == (metric.better == "higher")


class Day(Result):
    """The difference from the baseline in the study's metric."""

    day: str
    mean: float
    ci: Interval


class LearningCost(Result):
    """Means over a learner's seeds. Rewards are those of its curve, on the training span."""

    untrained_reward: float | None = None  # these four are None in a run of 0.1.0
    trained_reward: float | None = None
    untrained_quality: float | None = None  # 0 at the floor and 1 at the reference
    trained_quality: float | None = None
    seeds_at_quality: int
    episodes_to_quality: int | float | None
    seconds_to_quality: float | None
    episodes: int
    seconds: float
    bytes_sent: dict[str, int]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def simulating_bytes(self) -> int:
        """What any policy's sites would exchange to play the run's episodes."""
        return sum(self.bytes_sent.get(kind, 0) for kind in SIMULATION_KINDS)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def learning_bytes(self) -> int:
        return sum(self.bytes_sent.values()) - self.simulating_bytes


class Row(Totals):
    """One policy of a study. The fields from `ci` to `detectable` are those of the reward."""

    name: str
    ci: Interval
    vs_baseline: float
    vs_baseline_ci: Interval
    detectable: bool
    metrics: dict[str, Paired]
    by_day: list[Day]
    seeds: int
    interval_covers: str
    reward_by_seed: list[float]
    flows: list[list[float]] | None = None
    tuned: list[str] | None = None
    learning: LearningCost | None = None
    gap_closed: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_an_older_run(cls, row: Any) -> Any:
        if "metrics" in row:
            return row
        reward = {key: row[key] for key in ("ci", "vs_baseline", "vs_baseline_ci")}
        sampled = ["arrivals"] if "flows" in row else []
        seeds = [f"{row['seeds']} seeds"] if row["seeds"] != 1 else []
        covers = ", ".join(sampled + seeds) or "exact"
        return {
            "metrics": {"reward": reward | {"mean": row["reward"]}},
            "interval_covers": covers,
        } | row


class Study(Basis):
    baseline: str
    metric: str = "reward"  # that ranks the policies
    parts_reused: int
    seconds: float


class Comparison(Study):
    policies: list[Row]
    digest: str | None = None
    bound: float | None  # on the reward
    bound_note: str
    quality: str  # what a learner's cost is measured up to
    counted_s: int = 0  # the time that its amounts are for; this and the rest need [energy]
    pue: list[float] = []
    least: float | None = None  # a bound on the metric, for policies that make no job late
    least_sleeps: bool = False  # whether it allows for machines that are switched off

    @property
    def baseline_row(self) -> Row:
        return next(row for row in self.policies if row.name == self.baseline)


class SweepRow(Row):
    point: dict[str, JsonValue]
    machines: int = 0
    span_episodes: int | None = None


class BreakEven(Result):
    """Where along the sweep's first key a policy stops or starts beating the baseline."""

    name: str
    key: str
    where: str  # the other keys' values
    value: float | None  # None where there is no change, or the gain only fades away
    ci: Interval | None
    between: list[JsonValue] | None  # the two values around the first change


class Sweep(Study):
    seeds: int
    vary: dict[str, list[JsonValue]]
    points: list[SweepRow]
    break_even: list[BreakEven] = []

    @property
    def curves(self) -> dict[tuple[str, str], list[SweepRow]]:
        """The rows by policy and the other keys' values, in order along the first key."""
        key, groups = next(iter(self.vary)), dict[tuple[str, str], list[SweepRow]]()
        for row in sorted(self.points, key=lambda row: magnitude(row.point[key]) or 0):
            others = ", ".join(f"{name} = {v}" for name, v in row.point.items() if name != key)
            groups.setdefault((row.name, others), []).append(row)
        return groups


def magnitude(value: object) -> float | None:
    """Return a number as it is and a duration in seconds."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    with suppress(TraceError):
        return float(parse_duration(str(value)))
    return None


Cause = Literal["services", "outage", "no_room", "overload", "evictions", "waiting"]
Find = Literal["machines", "additions", "load"]


class Inventory(Result):
    """A fleet's machines."""

    machines: int | None  # None where the targets can't be met
    by_site: list[int] | None = None
    cores_by_site: list[float] | None = None
    usable: dict[str, list[float]] = {}  # each resource by site, within background.limit
    by_type: list[dict[str, int]] | None = None  # for each site, with an inventory
    cost: float | None = None  # of all machines, a year


class Loss(Result):
    """How a fleet fares when one site is lost."""

    site: str
    start_s: int  # the worst moment for that
    met: bool
    totals: dict[str, float]


class Verdict(Result):
    """How a fleet fares. `met` and `totals` are with no site lost."""

    met: bool
    totals: dict[str, float]
    losses: list[Loss]


class Sized(Inventory):
    """What one policy needs for the targets, or what it carries."""

    name: str
    ci: tuple[int | float | None, int | float | None]
    achieved: float  # of the first target
    metrics: dict[str, float]  # of all targets, in the worst case
    cause: Cause  # of most that is not served
    today: Verdict
    outcome: Verdict | None = None  # on its own fleet
    tuned: str | None = None
    saved: int | None = None
    add: list[int] | None = None  # this and the next are the keys of [sites] that make the fleet
    buy: list[dict[str, int]] | None = None
    overload_share: float = 0
    load_factor: float | None = None
    at_least: bool = False  # whether the search ended before the target failed


class Peak(Result):
    """The most that a site is asked for, and what limits the recommended fleet there."""

    site: str
    services: float  # cores
    demand: dict[str, float]  # of each resource, if all jobs started at their origin on arrival
    binds: str
    by_services: bool  # whether they would lack room with a machine fewer


class Sensitivity(Result):
    """About what the recommended policy needs for another demand."""

    factor: float
    fleet: Inventory | None


class Capacity(Basis):
    target: str
    limits: dict[str, float]  # of the targets, by metric
    find: Find
    policies: list[Sized]  # `local` first
    recommended: str | None = None  # the policy with the cheapest fleet
    configured: int
    configured_by_site: list[int]
    today: Inventory
    background_unserved: float  # on that fleet
    growth: tuple[float, float] | None = None  # the least and the most that demand is scaled by
    before_growth: Verdict | None = None  # today's fleet with no scale, under the best policy
    lacks_trace: bool = False  # whether a user's own machines or jobs meet made-up services
    priced: bool  # whether the search went by cost, and not by the number of machines
    least_added: float | None = None  # a lower bound on that, for the additions
    peaks: list[Peak] = []
    sensitivity: list[Sensitivity] = []
    outage_s: int | None
    counted_s: int
    pue: list[float]
    placement: str | None
    searched: int  # times the machines or the load
    simulate_options: list[str]
    parts_reused: int
    seconds: float

    @property
    def best(self) -> Sized | None:
        return next((row for row in self.policies if row.name == self.recommended), None)

    @property
    def worst_loss(self) -> Loss | None:
        """For today's fleet, under the recommended policy or else the last."""
        losses = (self.best or self.policies[-1]).today.losses
        return max(
            losses, key=lambda own: (not own.met, own.totals["background_unserved"]), default=None
        )


Stored = Simulation | Training | Comparison | Sweep | Capacity
KINDS: dict[str, type[Stored]] = {
    "simulate": Simulation,
    "train": Training,
    "compare": Comparison,
    "sweep": Sweep,
    "capacity": Capacity,
}


def stored_result(kind: str, content: Mapping[str, JsonValue]) -> Stored:
    """Read back what a run's record holds, without its words."""
    return KINDS[kind].model_validate({key: v for key, v in content.items() if key != "verdict"})
