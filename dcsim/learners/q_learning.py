"""The Q-learners as wholes. Their parts need torch, and load only where something learns."""

from collections.abc import Sequence

from agents.schedule import Round, plan_rounds
from dcsim.learners.acting import COMBINER, learned_rule, trained_rule
from dcsim.learners.costing import ENDS, cost_rule
from dcsim.learners.protocol import CombinerLearner, Learner, SiteLearner
from dcsim.learners.transfer import lend_networks
from dcsim.learners.valuing import SITE_INPUTS
from dcsim.model.features import RawFeatures
from dcsim.model.policy import Policy
from dcsim.policies.spec import Context
from dcsim.policies.weights import SiteSize, Weights, site_sizes
from dcsim.scenario.config import Config
from dcsim.scenario.streams import Purpose


def _buffer_bytes(context: Context, buffers: int, inputs: int) -> float:
    settings, jobs = context.config.learning, context.scenario.jobs_per_episode(Purpose.TRAIN)
    stored = min(settings.buffer * buffers, settings.episodes * jobs)
    return 2 * stored * 4 * (2 * inputs + context.actions + 3)  # and a copy


class Independent(Learner):
    """A network at each site, which learns from that site's own jobs."""

    low_level = True

    @classmethod
    def obstacle(cls, config: Config) -> str | None:
        if config.holds and config.problem.reward:
            return (
                "values jobs by the built-in reward, so it can't learn problem.reward: "
                "use dqn, search or a learner of your own"
            )
        return None

    def site(self, context: Context) -> SiteLearner:
        from dcsim.learners import ssd_held, ssd_instant, ssd_queued

        if context.config.queues:
            return ssd_queued.QueuedSite(context, combines=isinstance(self, Ssd))
        if context.config.holds:
            return ssd_held.HeldSite(context)
        return ssd_instant.InstantSite(context, combines=False)

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        if context.config.queues:  # whose combiner acts from the first round
            return cost_rule(weights, context, round_.epsilon if round_ else 0)
        if round_ is None:
            return trained_rule(weights, context)
        acting = {
            name: each for name, each in weights.items() if round_.combined or name != COMBINER
        }
        return learned_rule(acting, context, round_.epsilon, at_home=round_.stage == 1)

    @classmethod
    def transferred(
        cls, context: Context, weights: Weights, trained_on: Sequence[SiteSize]
    ) -> Weights | None:
        if context.config.queues:  # only the networks that all sites share know no fleet
            return weights if weights.keys() <= ENDS.keys() else None
        if not context.config.holds:
            return None
        return lend_networks(weights, trained_on, site_sizes(context.scenario))

    def shares_weights(self, context: Context) -> bool:
        return context.config.holds

    def buffer_bytes(self, context: Context) -> float:
        config = context.config
        if config.queues:  # whose buffers fill whatever the number of jobs
            numbers = sum(outputs * (2 * size + outputs + 3) for size, outputs in ENDS.values())
            return 2 * 4 * numbers * config.learning.buffer * config.site_count
        inputs = SITE_INPUTS if config.holds else RawFeatures(context.scenario).count
        return _buffer_bytes(context, config.site_count + 1, inputs)


class Ssd(Independent):
    """SSD-RL: the sites' networks learn and freeze, and then the combiner learns."""

    def rounds(self, context: Context) -> list[Round]:
        return plan_rounds(context.config.learning, two_stages=True)

    def site(self, context: Context) -> SiteLearner:
        from dcsim.learners import ssd_instant

        if context.config.holds:
            return super().site(context)
        return ssd_instant.InstantSite(context, combines=True)

    def combiner(self, context: Context) -> CombinerLearner:
        from dcsim.learners import ssd_held, ssd_instant, ssd_queued

        if context.config.queues:
            return ssd_queued.QueuedCombiner(context)
        if context.config.holds:
            return ssd_held.HeldCombiner(context)
        return ssd_instant.InstantCombiner(context)


class Dqn(Learner):
    """One network at the combiner, with as many parameters as all of SSD-RL's."""

    low_level = True

    def site(self, context: Context) -> SiteLearner:
        from dcsim.learners import dqn

        return dqn.DqnSite(context)

    def combiner(self, context: Context) -> CombinerLearner:
        from dcsim.learners import dqn, ssd_held, ssd_instant, ssd_queued

        config = context.config
        ssd = ssd_queued if config.queues else ssd_held if config.holds else ssd_instant
        return dqn.DqnCombiner(context, ssd.parameters(context))

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        if round_ is None:
            return trained_rule(weights, context)
        return learned_rule(weights, context, round_.epsilon)

    def buffer_bytes(self, context: Context) -> float:
        return _buffer_bytes(context, 1, RawFeatures(context.scenario).count)
