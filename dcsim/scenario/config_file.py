"""Reading a config: a preset or a TOML file, with `--set` overrides and helpful errors."""

import difflib
import re
import reprlib
import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import JobClass
from dcsim.scenario.config import Config
from dcsim.scenario.grid import Grid
from dcsim.scenario.made_up_tariffs import is_made_up
from dcsim.scenario.site_tables import MachineRow

MAX_CONFIG_BYTES = 10_000_000
MOST_PROBLEMS, MOST_LETTERS = 8, 300  # that an error names, and spends on each
_WORD = r"""[^\[\]{},=\s"']+"""
UNQUOTED = re.compile(rf"""("(?:[^"\\]|\\.)*"|'[^']*')|{_WORD}(?: +{_WORD})*(?=\s*[\],}}])""")

Tree = dict[str, Any]
Root = TypeVar("Root", Config, Grid)


class TypedConfig(BaseModel):
    """A config as the user gave it: a preset, and their own file and overrides on top, in order.

    What they left to the preset gives way to what their trace and job table say.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    preset: Tree = {}
    layers: tuple[Tree, ...] = ()

    @property
    def tree(self) -> Tree:
        return reduce(merge, self.layers, self.preset)

    def table(self, name: str) -> Tree:
        table = self.tree.get(name)
        return table if isinstance(table, dict) else {}

    def sets(self, table: str, key: str) -> bool:
        """Say whether the user gave this key, and not for another kind of that table."""
        kind, tables = self.table(table).get("kind"), (layer.get(table) for layer in self.layers)
        return any(isinstance(t, dict) and key in t and t.get("kind", kind) == kind for t in tables)

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"layers": (*self.layers, *_layers(overrides))})


def preset_names() -> list[str]:
    files = resources.files("dcsim.presets").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def preset_text(name: str) -> str:
    if name.lower() not in preset_names():
        raise UserError(f"{name!r} is no file and no preset. Presets: {', '.join(preset_names())}")
    return (resources.files("dcsim.presets") / f"{name.lower()}.toml").read_text("utf-8")


def read_config(source: str | Path, overrides: Mapping[str, Any] | None = None) -> TypedConfig:
    """Read a TOML file or a preset, and apply overrides such as `{"sites.count": 8}`."""
    config = read_any(source, overrides)
    if isinstance(config, Grid):
        raise UserError(f"{source} is a gridworld, which only `train` and `compare` take")
    return config


def read_any(source: str | Path, overrides: Mapping[str, Any] | None = None) -> TypedConfig | Grid:
    """Like `read_config`, but a config with a `grid` table gives a gridworld."""
    as_read = _read(str(source))
    typed = as_read.changed(overrides or {})
    return validate(Grid, typed.tree, typed.source) if "grid" in as_read.tree else typed


def override(config: Root, overrides: Mapping[str, Any], source: str = "the config") -> Root:
    """Return a config with some keys changed."""
    tree = reduce(merge, _layers(overrides), config.model_dump(mode="json"))
    return validate(type(config), tree, source)


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse `key.path=value` strings."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set {assignment!r} has no value: write key.path=value")
        overrides[key.strip()] = parse_value(text.strip())
    return overrides


def parse_value(text: str) -> Any:
    """Parse a TOML value in which words and durations need no quotes."""
    if text.startswith(("[", "{")):
        text = UNQUOTED.sub(lambda word: word[1] or _as_toml(word[0]), text)
    try:
        return plain(tomllib.loads(f"value = {text}")["value"])
    except tomllib.TOMLDecodeError:
        return text


def _as_toml(word: str) -> str:
    return f"'{word}'" if isinstance(parse_value(word), str) else word


def plain(value: Any) -> Any:
    """Return what JSON can hold: dates and paths as text, and numpy's values as Python's."""
    return to_jsonable_python(
        value,
        inf_nan_mode="constants",
        fallback=lambda other: other.tolist() if hasattr(other, "tolist") else str(other),
    )


def _read(source: str) -> TypedConfig:
    path = Path(source)
    if not path.exists() or path.is_dir():
        return TypedConfig(source=source, preset=preset_tree(source))
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"{source} is too large for a config. A trace goes after --trace")
    try:
        tree = _parse(path.read_text("utf-8-sig"), source)
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8 text: save the config as UTF-8") from None
    if isinstance(arrivals := tree.get("arrivals"), dict) and "table" in arrivals:
        arrivals["table"] = str(path.parent / str(arrivals["table"]))
    if isinstance(sites := tree.get("sites"), dict) and isinstance(sites.get("inventory"), str):
        sites["inventory"] = str(path.parent / sites["inventory"])
    if isinstance(energy := tree.get("energy"), dict):
        energy |= {k: _beside(path, energy[k]) for k in ("price", "carbon") if k in energy}
    if isinstance(problem := tree.get("problem"), dict):
        problem |= {
            key: str(path.parent / value)
            for key, value in problem.items()
            if isinstance(value, str) and ".py:" in value
        }
    base = tree.pop("base", None)
    return TypedConfig(source=source, preset=preset_tree(str(base)) if base else {}, layers=(tree,))


def preset_tree(name: str) -> Tree:
    tree = _parse(preset_text(name), name)
    base = tree.pop("base", None)
    return merge(preset_tree(base), tree) if base else tree


def _beside(config: Path, value: Any) -> Any:
    """Take the files among a key's values to be relative to the config."""
    if isinstance(value, list):
        return [_beside(config, each) for each in value]
    if isinstance(value, dict):
        return {site: _beside(config, each) for site, each in value.items()}
    is_file = isinstance(parse_value(str(value)), str) and not is_made_up(value)
    return str(config.parent / value) if is_file else value


def _parse(text: str, source: str) -> Tree:
    try:
        tree = _normalised(plain(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{source} is not valid TOML: {error}. Words and durations need quotes, as in "10s"'
        ) from None
    if not tree:
        raise UserError(f"{source} is empty: start from the output of `dcsim init`")
    return tree


def _normalised(tree: Tree) -> Tree:
    """Spell keys and kinds the one way."""
    result: Tree = {}
    for typed, value in tree.items():
        key = typed.lower().replace("-", "_")
        if key in result:
            raise UserError(f"the key {typed!r} is given twice, in different spellings")
        if isinstance(value, dict):
            value = _normalised(value)
        elif isinstance(value, list):
            value = [_normalised(each) if isinstance(each, dict) else each for each in value]
        result[key] = value.lower() if key == "kind" and isinstance(value, str) else value
    return result


def merge(base: Tree, changes: Tree) -> Tree:
    merged = dict(base := _for_all_learners(base, changes.get("learning")))
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            if key == "arrivals" and "table" in value:
                value = {"kind": "replay"} | value
            if value.get("kind", old.get("kind")) != old.get("kind"):
                kept = _keys(key, value["kind"])  # the rest belong to the kind being replaced
                old = {name: old[name] for name in old if name in kept}
            value = merge(old, value)
        elif key == "machines" and isinstance(value, int) and isinstance(old, list):
            value = [value] * len(old)
        merged[key] = value
    return merged


def _for_all_learners(base: Tree, learning: Any) -> Tree:
    """A key of [learning] holds for every learner, whatever an earlier layer gave each."""
    if not (isinstance(learning, dict) and isinstance(base.get("learners"), dict)):
        return base
    kept = {
        name: {k: v for k, v in own.items() if k not in learning} if isinstance(own, dict) else own
        for name, own in base["learners"].items()
    }
    return base | {"learners": {name: own for name, own in kept.items() if own != {}}}


def _layers(overrides: Mapping[str, Any]) -> Iterator[Tree]:
    for path, value in overrides.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        yield _normalised(plain(value))


def validate(root: type[Root], tree: Tree, source: str) -> Root:
    for name, field in root.model_fields.items():
        if field.discriminator and isinstance(tree.get(name), dict):
            tree = tree | merge({name: {"kind": field.default.kind}}, {name: tree[name]})
    try:
        return root.model_validate(tree)
    except ValidationError as error:
        raise explained(error, source) from None


def explained(error: ValidationError, source: str, *within: str) -> UserError:
    """`within` leads from the top of a config to the table that was validated."""
    details = (each | {"loc": (*within, *each["loc"])} for each in error.errors()[:1000])
    texts = dict.fromkeys(map(_explain, details))
    problems = [textwrap.shorten(text, MOST_LETTERS, placeholder=" …") for text in texts]
    if len(problems) > MOST_PROBLEMS:
        problems = [*problems[:MOST_PROBLEMS], "and more"]
    return UserError("\n  ".join([f"{source} can't be used:", *problems]))


def _tables() -> Iterator[tuple[str, type[BaseModel]]]:
    yield from (("", Config), ("", Grid))
    for name, field in (Config.model_fields | Grid.model_fields).items():
        for model in get_args(field.annotation) or [field.annotation]:
            if isinstance(model, type) and issubclass(model, BaseModel):
                yield name, model


def _keys(table: str, kind: Any = None) -> list[str]:
    return [
        field.alias or key
        for name, model in _tables()
        if name == table and kind in (None, getattr(model.model_fields.get("kind"), "default", ""))
        for key, field in model.model_fields.items()
    ]


def _explain(problem: ErrorDetails) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    tagged = len(names) > 1 and "kind" in _keys(names[0])
    kind = names.pop(1) if tagged else None
    path = ".".join(names[: 3 if names[1:2] in (["inventory"], ["classes"]) else 2])
    match problem["type"]:
        case "extra_forbidden":
            return _unknown_key(names, kind)
        case "value_error":
            reason = str(problem["ctx"]["error"])
        case "too_long":
            reason = f"has more entries than the limit of {problem['ctx']['max_length']:,}"
        case "tuple_type":
            reason = f"must be a list in square brackets, not {reprlib.repr(problem['input'])}"
        case "missing":
            reason = "this is required"
        case "union_tag_invalid":
            path, reason = f"{path}.kind", f"must be one of {problem['ctx']['expected_tags']}"
        case "model_type" | "model_attributes_type":
            reason = f"this is a table, with the keys {', '.join(dict.fromkeys(_keys(path)))}"
        case _:
            wanted = problem["msg"].replace("Input should", "must")
            reason = f"{wanted}, not {reprlib.repr(problem['input'])}"
    return f"{path}: {reason}" if path else reason


def _unknown_key(names: list[str], kind: str | None) -> str:
    path, table, key = ".".join(names), "".join(names[:-1]), names[-1]
    lists: dict[str, type[BaseModel]] = {"inventory": MachineRow, "classes": JobClass}
    if rows := lists.get("".join(names[1:-1])):
        known = ", ".join(field.alias or name for name, field in rows.model_fields.items())
        return f"{path} is not a key. A row has {known}"
    if path == "base":
        return "base goes only in a file: name the preset in its place"
    if not table and key in _keys(""):
        return f"{key} does not apply: a config is for either data centers or a gridworld"
    if table == "learning" and key in _keys(table):
        return f"{path} applies only to a gridworld"
    if kind and key in _keys(table):
        return f"{path} does not apply when {table}.kind is {kind!r}"
    valid = {name: f"{owner}.{name}".lstrip(".") for owner, _ in _tables() for name in _keys(owner)}
    valid |= {name: f"{table}.{name}".lstrip(".") for name in _keys(table, kind)}
    nearest = (
        [key] if key in valid else difflib.get_close_matches(key, _keys(table, kind), 1)
    ) or difflib.get_close_matches(key, valid, 1, cutoff=0)
    return f"{path} is not a key. Did you mean {valid[nearest[0]]}?"


def load_gridworld(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Grid:
    """Read a gridworld's preset or TOML file."""
    config = read_any(source, overrides)
    if not isinstance(config, Grid):
        raise UserError(f"{source} has no `grid` table: load data centers with load_scenario")
    return config
