"""What schedules a site's jobs and machines: the parts after `+` in `local+sjf+fgd+sleep`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dcsim.errors import UserError
from dcsim.model.cluster.value import VALUE_WEIGHTS, value_weights
from dcsim.model.scheduler import Scheduler, Sleep
from dcsim.policies.spec import Context, Parameter, Parameterised, parse_numbers
from dcsim.policies.user import Checked, FileSpec
from dcsim.scenario.config_tables import BACKFILLS, ORDERS, PLACEMENTS, parse_order
from dcsim.scenario.user_code import UserCode, split_reference

PLUG_NAMES = ("easy", *ORDERS, *PLACEMENTS, "sleep")
FOR_GPUS = ("fgd", "value-fit")
MOST_IDLE_MINUTES = 1_000_000


class _OwnNumbers:
    """Asks each site's own instance of a user's class, and checks what it returns."""

    def __init__(self, spec: "OwnOrder | OwnPlacement", context: Context) -> None:
        self.spec, self.context, self.instances = spec, context, dict[int, Checked]()
        self._of(context.site or 0)  # which shows any mistake at once

    def _of(self, site: int) -> Checked:
        if site not in self.instances:
            self.instances[site] = self.spec.instance(replace(self.context, site=site))
        return self.instances[site]

    def __call__(self, site: int, *arguments: Any) -> np.ndarray:
        own, name, count = self._of(site), self.spec.method, len(arguments[-1].cores)
        numbers = own.code.call(lambda: np.asarray(getattr(own.instance, name)(*arguments), float))
        if numbers.shape != (count,) or np.isnan(numbers).any():
            what = "NaN" if numbers.shape == (count,) else f"shape {numbers.shape}"
            each = "waiting jobs" if name == "key" else "machines"
            raise UserError(
                f"{own.code.where(None)}: {name} returned {what}. Return a number for each of the "
                f"{count:,} {each}"
            )
        return numbers


def _check_queues(text: str, context: Context) -> None:
    if not context.config.queues:
        raise UserError(f'{text} orders a queue, and so needs service.kind = "queued"')


def _check_places(text: str, context: Context) -> None:
    if not context.config.holds:
        raise UserError(f"{text} places jobs that hold capacity, and these are instant")


class Order(Parameterised):
    kind: Literal["order"] = "order"
    backfill: str

    def schedule(self, scheduler: Scheduler, context: Context) -> Scheduler:
        _check_queues(self.text, context)
        return replace(scheduler, order=self.name, backfill=self.backfill)


class Placement(Parameterised):
    kind: Literal["placement"] = "placement"

    def schedule(self, scheduler: Scheduler, context: Context) -> Scheduler:
        _check_places(self.text, context)
        ranges = self._ranges()
        self.check_known(ranges)
        for key in {"cores_ratio", "memory_ratio"} & self.parameters.keys():
            if self.parameters[key] <= 0:
                raise UserError(f"{self.name}'s {key} must be above 0")
        weights = value_weights(self.parameters) if ranges else None
        check_gpus(self.name, context)
        return replace(scheduler, placement=self.name, weights=weights)

    def _ranges(self) -> Mapping[str, Parameter]:
        weights = VALUE_WEIGHTS if self.name == "value-fit" else {}
        return {name: Parameter(*each) for name, each in weights.items()}

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        return self._open(self._ranges())


class Sleeping(Parameterised):
    kind: Literal["sleep"] = "sleep"

    def schedule(self, scheduler: Scheduler, context: Context) -> Scheduler:
        if not (context.config.queues and context.config.energy):
            raise UserError(
                'sleep makes jobs wait to save energy, so it needs service.kind = "queued" and '
                "the config's [energy] table"
            )
        self.check_known(list(asdict(Sleep())))
        sleep = Sleep(**self.parameters)
        if not (0 <= sleep.spare <= 1 and 0 <= sleep.idle_minutes <= MOST_IDLE_MINUTES):
            raise UserError(
                f"sleep's spare is from 0 to 1, and its idle_minutes up to {MOST_IDLE_MINUTES:,}"
            )
        return replace(scheduler, sleep=sleep)


def check_gpus(placement: str, context: Context) -> None:
    scenario = context.scenario
    if placement in FOR_GPUS and not (
        any(each.gpus for site in scenario.stock for each in site.types)
        and scenario.arrivals.needs is not None
    ):
        raise UserError(f"{placement} packs GPUs, so it needs machines and jobs that have some")


class OwnOrder(FileSpec):
    method: ClassVar[str] = "key"
    wanted: ClassVar[str] = "class {} with a key(self, jobs)"

    kind: Literal["own-order"] = "own-order"  # type: ignore[assignment]
    backfill: str

    def schedule(self, scheduler: Scheduler, context: Context) -> Scheduler:
        _check_queues(self.text, context)
        return replace(scheduler, order=_OwnNumbers(self, context), backfill=self.backfill)


class OwnPlacement(FileSpec):
    method: ClassVar[str] = "score"
    wanted: ClassVar[str] = "class {} with a score(self, job, machines)"

    kind: Literal["own-placement"] = "own-placement"  # type: ignore[assignment]

    def schedule(self, scheduler: Scheduler, context: Context) -> Scheduler:
        _check_places(self.text, context)
        return replace(scheduler, placement=_OwnNumbers(self, context))


Plug = Annotated[
    Order | OwnOrder | Placement | OwnPlacement | Sleeping, Field(discriminator="kind")
]


def parse_plug(text: str) -> Plug | None:
    """Return None for a route."""
    file, rest = split_reference(text)
    name, _, listed = rest.partition(":")
    if file is None:
        if name in (*PLACEMENTS, "sleep"):
            kind = Sleeping if name == "sleep" else Placement
            return kind(text=text, name=name, parameters=parse_numbers(rest)[1])
        try:
            order, backfill = parse_order(text)
        except ValueError as error:
            if name in PLUG_NAMES:
                raise UserError(str(error)) from None
            return None
        return Order(text=text, name=order, backfill=backfill)
    defined = UserCode(file, name).defined.get(name)
    roles = [each for each in ("act", "key", "score") if callable(getattr(defined, each, None))]
    if not roles or roles[0] == "act":
        return None
    if len(roles) > 1:
        raise UserError(f"{name} in {file} has both key and score: give each a class of its own")
    if roles == ["score"]:
        return OwnPlacement(
            text=text, file=file.absolute(), name=name, parameters=parse_numbers(rest)[1]
        )
    settings = listed.split(",")
    backfills = [each.partition("=")[2] for each in settings if each.startswith("backfill=")]
    if len(backfills) > 1 or not set(backfills) <= set(BACKFILLS):
        raise UserError(f"{text!r} needs one backfill out of {', '.join(BACKFILLS)}")
    numbers = ",".join(each for each in settings if not each.startswith("backfill="))
    parameters, backfill = parse_numbers(f"{name}:{numbers}")[1], (backfills or BACKFILLS)[0]
    return OwnOrder(
        text=text, file=file.absolute(), name=name, parameters=parameters, backfill=backfill
    )
