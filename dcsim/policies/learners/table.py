"""Which halves make up which agent."""

from agents.schedule import Round, plan_rounds
from dcsim.model.config import Config
from dcsim.policies.learners import central, instant
from dcsim.policies.learners.halves import CombinerHalf, SiteHalf


def rounds(agent: str, config: Config) -> list[Round]:
    return plan_rounds(config.learning, two_stages=agent == "ssd")


def site_half(agent: str, config: Config, site: int) -> SiteHalf:
    if agent == "dqn":
        return central.Site(config)
    return instant.Site(config, site, combines=agent == "ssd")


def combiner_half(agent: str, config: Config) -> CombinerHalf | None:
    if agent == "dqn":
        return central.Combiner(config, instant.parameters(config))
    return instant.Combiner(config) if agent == "ssd" else None
