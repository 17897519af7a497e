"""docs/reference.md says what the code does."""

import re
from dataclasses import replace
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from dcsim.model.metrics import METRICS
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import parse_value
from dcsim.scenario.fields import ConfigTable, Length, PerSite
from dcsim.scenario.grid import Grid
from dcsim.storage.folder import RESULT_FILES
from dcsim.study import results
from scripts.reference import PAGE, default_and_meaning, models_in, rewritten, tables_of

TEXT = PAGE.read_text("utf-8")


def fields(model, prefix=""):
    """Yield every key that is no table, with its path, its model and its field's name."""
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        if prefix or name not in tables_of(model):
            yield path, model, name
        for inner in models_in(field.annotation):
            yield from fields(inner, f"{path}.")


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in choices(argument)]


KEYS = [*fields(Config), *fields(Grid)]


def test_the_page_is_fresh():
    assert rewritten(TEXT) == TEXT, "run `python -m scripts.reference`"


def test_every_key_has_a_row_that_names_its_choices():
    for path, model, name in KEYS:
        table, _, key = path.rpartition(".")
        _, among_rows, section = TEXT.partition(f"### The rows of `{table}`")
        text, key = (section.partition("###")[0], key) if among_rows else (TEXT, path)
        rows = "".join(re.findall(rf"^\| `{re.escape(key)}` \|.*", text, re.MULTILINE))
        assert rows, path
        if not models_in(annotation := model.model_fields[name].annotation):
            assert [each for each in choices(annotation) if f"`{each}`" not in rows] == [], path


def test_typing_a_default_as_shown_gives_the_default():
    for path, model, name in KEYS:
        if name != "kind" and (field := model.model_fields[name]).default is not None:
            shown, _ = default_and_meaning(model, name)
            if shown not in ("required", "none"):
                typed = parse_value(shown.strip("`"))
                read = TypeAdapter(field.rebuild_annotation()).validate_python(typed)
                assert read == field.default, path


class Timed(ConfigTable):
    wake_s: PerSite[Length] = (300,)
    """How long it
    takes."""


class Example(Timed):
    cores: int | None = None
    """Of a machine. Default: the trace's"""
    bare: int = 1
    twice: int = Field(2, ge=1)
    """A count. Default: 3"""


def test_a_default_is_shown_as_typed_or_in_words():
    assert default_and_meaning(Example, "wake_s") == ("`5m`", "How long it takes.")
    assert default_and_meaning(Example, "cores") == ("the trace's", "Of a machine.")


@pytest.mark.parametrize(
    ("name", "fault"), [("bare", "no description"), ("twice", "a default in the schema")]
)
def test_a_key_without_a_description_or_with_two_defaults_is_refused(name, fault):
    with pytest.raises(ValueError, match=f"Example.{name} has {fault}"):
        default_and_meaning(Example, name)


def test_a_metric_without_a_description_is_refused(monkeypatch):
    monkeypatch.setitem(METRICS, "kwh", replace(METRICS["kwh"], meaning=""))
    with pytest.raises(ValueError, match="kwh has no description"):
        rewritten(TEXT)


def test_every_key_of_a_result_and_every_file_is_named():
    kinds = [kind for kind in vars(results).values() if isinstance(kind, type(BaseModel))]
    kinds = [kind for kind in kinds if issubclass(kind, results.Result)]
    keys = {key for kind in kinds for key in (*kind.model_fields, *kind.model_computed_fields)}
    named = re.findall(r"`([\w.]+)`", TEXT.partition("\n## Results\n")[2])
    assert "learning_bytes" in keys
    assert {*keys, *RESULT_FILES} - set(named) == set()
