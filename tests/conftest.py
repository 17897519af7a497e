import json
import os
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from dcsim.cli.main import main
from tests.company import make_company
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH

settings.register_profile(
    "dcsim", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("dcsim")


class Cli:
    """Runs `dcsim` commands in this process."""

    def __call__(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def error(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code != 0, result.output
        return result.stderr


@pytest.fixture(scope="session")
def dcsim():
    return Cli()


@pytest.fixture(scope="session")
def alibaba(dcsim, tmp_path_factory):
    """The real 2018 excerpt as a series."""
    if "DCSIM_TRACES" not in os.environ:
        pytest.skip("DCSIM_TRACES is not set")
    path = tmp_path_factory.mktemp("alibaba") / "ali.parquet"
    source = Path(os.environ["DCSIM_TRACES"]) / "v2018" / "machine_usage.csv"
    dcsim("trace", "import", source, "--step", "10s", "-o", path)
    return path


@pytest.fixture(scope="session")
def company(tmp_path_factory):
    return make_company(tmp_path_factory.mktemp("company"))


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """Work in an empty folder that has `tiny.toml`, on which a study takes a moment."""
    monkeypatch.chdir(tmp_path)
    brief = {
        "episode": "2h",
        "sites": {"count": 2},
        "learning": BRIEF_LEARNING,
        "search": BRIEF_SEARCH,
    }
    Path("tiny.toml").write_text(tomli_w.dumps({"base": "regions"} | brief))
    return "tiny.toml"
