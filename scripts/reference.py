"""Rewrite the generated parts of docs/reference.md from the config's schema and the metrics.

python -m scripts.reference
"""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from agents.settings import DEPARTURES, GymSettings
from dcsim.model.metrics import METRICS
from dcsim.scenario import config_tables as limits
from dcsim.scenario.arrivals import LONGEST_IN_MEANS, MAX_DURATION_TICKS
from dcsim.scenario.config import Config
from dcsim.scenario.defaults import BY_NAME
from dcsim.scenario.fields import MAX_RATE
from dcsim.scenario.grid import Grid
from dcsim.scenario.inventory import MAX_MODELS
from dcsim.scenario.loading import MAX_SPAN_DAYS

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
GENERATED = re.compile(r"(<!-- scripts\.reference: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
LEARNING = ("learning", "learners", "search")  # the tables that the page has apart from the rest

Model = type[BaseModel]


@cache
def docstrings(model: type) -> dict[str, str]:
    """Return the fields' docstrings. Pydantic could read them, but would at every import."""
    if model is BaseModel:
        return {}
    (definition,) = ast.parse(inspect.getsource(model)).body
    own = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                own[name] = text
    return docstrings(model.__base__) | own


def described(text: str | None, what: str) -> str:
    if not text:
        raise ValueError(f"{what} has no description")
    return " ".join(text.split())


def models_in(annotation: Any) -> list[Model]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in models_in(argument)]


def as_typed(value: Any) -> str:
    """Write a value as `--set` takes it. A list of one is that one, and an empty one is nothing."""
    match value:
        case None | []:
            return ""
        case [only]:
            return as_typed(only)
        case list():
            return f"[{', '.join(map(as_typed, value))}]"
        case bool():
            return str(value).lower()
    return str(value).removesuffix(".0")


def default_and_meaning(model: Model, name: str) -> tuple[str, str]:
    field, what = model.model_fields[name], f"{model.__name__}.{name}"
    meaning, _, words = described(docstrings(model).get(name), what).partition(" Default: ")
    if words and field.default is not None:
        raise ValueError(f"{what} has a default in the schema, so its docstring must not give one")
    if field.is_required():
        return "required", meaning
    value = TypeAdapter(field.rebuild_annotation()).dump_python(field.default, mode="json")
    return words or (f"`{text}`" if (text := as_typed(value)) else "none"), meaning


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def keys(prefix: str, model: Model, names: Iterable[str]) -> str:
    rows = (
        (f"`{prefix}{model.model_fields[name].alias or name}`", *default_and_meaning(model, name))
        for name in names
    )
    return table(("Key", "Default", "Meaning"), rows)


def keys_by_kind(path: str, models: Sequence[Model], default: str) -> str:
    """A key that means the same in several kinds gets one row. Those of most kinds come first."""
    kinds = {model.model_fields["kind"].default: model for model in models}
    takers: dict[tuple[str, str, str], list[str]] = {}
    for kind, model in kinds.items():
        for name, field in model.model_fields.items():
            if name != "kind":
                row = f"`{path}.{field.alias}`", *default_and_meaning(model, name)
                takers.setdefault(row, []).append(f"`{kind}`")
    meanings = (f"`{kind}`: {described(model.__doc__, kind)}" for kind, model in kinds.items())
    rows = [(f"`{path}.kind`", "", f"`{default}`", "<br>".join(meanings))]
    for (key, *rest), own in sorted(takers.items(), key=lambda item: -len(item[1])):
        rows.append((key, "all" if len(own) == len(kinds) else ", ".join(own), *rest))
    return table(("Key", "Kinds", "Default", "Meaning"), rows)


def section(parent: Model, name: str, prefix: str = "") -> Iterator[str]:
    """Yield the paragraphs for one of a config's tables, and then for the rows that it holds."""
    field: FieldInfo = parent.model_fields[name]
    path, models = prefix + name, models_in(field.annotation)
    is_rows = prefix or isinstance(field.default, tuple)
    is_named = models[0].model_config["extra"] == "allow"
    yield f"### The rows of `{path}`" if is_rows else f"### `[{path}{'.NAME' if is_named else ''}]`"
    if field.discriminator:
        yield described(docstrings(parent).get(name), path)
        yield keys_by_kind(path, models, field.default.kind)
    else:
        yield described(models[0].__doc__, path)
        if not is_named:
            yield keys("" if is_rows else f"{path}.", models[0], models[0].model_fields)
    for model in models:
        for inner in tables_of(model):
            yield from section(model, inner, f"{path}.")


def tables_of(model: Model) -> list[str]:
    return [name for name, field in model.model_fields.items() if models_in(field.annotation)]


def scenario() -> Iterator[str]:
    by_name = ", ".join(f"`{name}.{key}`" for name, own in BY_NAME.items() for key in own)
    yield f"These also take sites by name, as in `add = {{ohio = 10}}`: {by_name}."
    tables = tables_of(Config)
    yield keys("", Config, [name for name in Config.model_fields if name not in tables])
    for name in tables:
        if name not in LEARNING:
            yield from section(Config, name)


def most() -> Iterator[str]:
    rows = {
        "Sites": limits.MAX_SITES,
        "Machines": limits.MAX_MACHINES,
        "Models of GPU": MAX_MODELS,
        "Outages": limits.MAX_OUTAGES,
        "Days in the span": MAX_SPAN_DAYS,
        "The price or carbon of a kWh, above or below 0": MAX_RATE,
        "Jobs in an episode": limits.MAX_JOBS,
        "Ticks in an episode": limits.MAX_TICKS,
        "Ticks in an episode, where jobs queue": limits.MAX_QUEUED_TICKS,
        "Ticks that a job lasts": MAX_DURATION_TICKS,
        "Ticks in the mean of geometric durations": MAX_DURATION_TICKS // LONGEST_IN_MEANS,
    }
    yield table(("What", "At most"), ((what, f"{count:,}") for what, count in rows.items()))


def gridworlds() -> Iterator[str]:
    yield from section(Grid, "grid")
    yield "### `[learning]` in a gridworld"
    yield described(GymSettings.__doc__, "GymSettings")
    yield keys("learning.", GymSettings, [n for n in GymSettings.model_fields if n in DEPARTURES])


def metrics() -> Iterator[str]:
    needs = {None: "", "energy": "`[energy]`", "queues": "a queue", "gpus": "GPUs"}
    rows = (
        (
            f"`{metric.name}`",
            needs.get(metric.needs, metric.needs),
            metric.unit,
            metric.better or "",
            described(metric.meaning, metric.name),
        )
        for metric in METRICS.values()
    )
    yield table(("Metric", "Needs", "Unit", "Better", "Meaning"), rows)


def rewritten(page: str) -> str:
    parts = {
        "scenario": scenario(),
        "limits": most(),
        **{name: section(Config, name) for name in LEARNING},
        "gridworlds": gridworlds(),
        "metrics": metrics(),
    }
    page = GENERATED.sub(lambda at: "\n\n".join([at[1][:-1], *parts.pop(at[2]), at[3]]), page)
    if parts:
        raise ValueError(f"the page has no markers for {', '.join(parts)}")
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
