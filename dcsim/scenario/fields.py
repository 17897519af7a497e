"""The kinds of value that a config holds, and the base of its tables."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from trace_tools.durations import (
    format_duration,
    format_moment,
    is_dated,
    parse_duration,
    parse_moment,
)

DAY_S = 86_400
MAX_RATE = 10**9  # a price or grams of CO2, for a kWh

T = TypeVar("T")


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def word(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _bounded(rate: float | str) -> float | str:
    if isinstance(rate, float) and abs(rate) > MAX_RATE:
        raise ValueError(f"{rate:g} is beyond the limit of ±{MAX_RATE:,} for a kWh")
    return rate


def _written_moment(time_s: int) -> str:
    return format_moment(time_s) if is_dated(time_s) else format_duration(time_s)


Span = tuple[int, int]  # start and end in seconds, on the trace's clock
Duration = Annotated[
    int, BeforeValidator(lambda value: parse_duration(str(value))), PlainSerializer(format_duration)
]
Moment = Annotated[
    int, BeforeValidator(lambda value: parse_moment(str(value))), PlainSerializer(_written_moment)
]
Length = Annotated[Duration, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Cores = Annotated[float, Field(ge=0, le=4096)]
PoolCores = Annotated[float, Field(ge=1, le=10_000_000)]  # a machine may stand for a whole pool
Wait = Annotated[Duration, Field(ge=0, le=3660 * DAY_S)]
Word = Annotated[T, BeforeValidator(word)]
PerSite = Annotated[tuple[T, ...], BeforeValidator(listed), Field(min_length=1)]
PerPair = PerSite[PerSite[T]]
Rate = Annotated[float | str, Field(union_mode="left_to_right"), AfterValidator(_bounded)]
Load = PerSite[Annotated[float, Field(ge=0, le=100)]]
Scale = PerSite[Annotated[float, Field(ge=0, le=1000)]]


def cycle(values: Sequence[T], count: int) -> list[T]:
    """Give each of `count` sites its value, repeating a shorter list."""
    return [values[site % len(values)] for site in range(count)]


def sparse(default: Any, **limits: Any) -> Any:
    """Return a field that is stored only where it is set, so that it changes no other's hash."""
    return Field(default, exclude_if=lambda value: value == default, **limits)


class ConfigTable(BaseModel):
    """A field named `tick_s` is the key `tick`, written as a duration.

    The docstrings of a table and of its fields are their text in docs/reference.md. Where None
    stands for a default that is worked out later, the field's ends with "Default: " and the words.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: name.removesuffix("_s"),
        serialize_by_alias=True,
    )
