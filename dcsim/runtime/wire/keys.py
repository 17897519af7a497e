"""Key files: one for the combiner and one for each site."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dcsim.errors import UserError

Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]
MAX_KEY_FILE_BYTES = 100_000


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    site: int | None = Field(ge=0)  # None is the combiner
    public: Key
    secret: Key = Field(repr=False)
    peers: tuple[Key, ...] = Field(min_length=1)  # the combiner's public key, or each site's


def write_keys(folder: Path, everyones: Sequence[Keys], force: bool) -> list[Path]:
    """Write files that only their owner can read."""
    names = ["combiner.key" if k.site is None else f"site-{k.site}.key" for k in everyones]
    if not force and any(folder.glob("*.key")):
        raise UserError(f"{folder} already has keys: choose another folder, or pass --force")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, keys in zip(names, everyones, strict=True):
        (folder / name).unlink(missing_ok=True)
        with os.fdopen(
            os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w"
        ) as file:
            file.write(keys.model_dump_json(indent=2))
    return [folder / name for name in names]


def read_keys(path: Path, combiner: bool) -> Keys:
    if path.stat().st_mode & 0o077:
        raise UserError(f"others can read {path}: run `chmod 600` on it, or make new keys")
    try:
        with path.open("rb") as file:
            keys = Keys.model_validate_json(file.read(MAX_KEY_FILE_BYTES))
    except ValidationError:
        raise UserError(f"{path} is not a key file from `dcsim keys`") from None
    if (keys.site is None) != combiner:
        raise UserError(f"{path} is the wrong file: use {'combiner' if combiner else 'site-N'}.key")
    return keys
