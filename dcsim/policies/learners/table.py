"""Which halves make up which agent."""

from agents.schedule import Round, plan_rounds
from dcsim.model.config import Config
from dcsim.policies.learners import central, held, instant
from dcsim.policies.learners.halves import CombinerHalf, SiteHalf


def rounds(agent: str, config: Config) -> list[Round]:
    return plan_rounds(config.learning, two_stages=agent == "ssd")


def site_half(agent: str, config: Config, site: int) -> SiteHalf:
    if agent == "dqn":
        return central.Site(config)
    return held.Site(config, site) if config.holds else instant.Site(config, site, agent == "ssd")


def combiner_half(agent: str, config: Config) -> CombinerHalf | None:
    decomposed = held if config.holds else instant
    if agent == "dqn":
        return central.Combiner(config, decomposed.parameters(config))
    return decomposed.Combiner(config) if agent == "ssd" else None
