"""The controller: a non-deterministic automaton over clusters."""

from agents.options.discovery import Discovery, Option
from agents.spaces import Point


class Automaton:
    """Its state is the current cluster, and it leaves the choice among its arcs to a learner.

    A cluster's arcs are the primitive actions and its useful options: those for the passages out
    of it. A state that discovery never saw has primitive actions only.
    """

    def __init__(self, discovery: Discovery) -> None:
        self.clusters = discovery.clusters
        self.arcs = {
            cluster: [option for option in discovery.options if option.source == cluster]
            for cluster in set(self.clusters.values())
        }

    def useful(self, state: Point) -> list[Option]:
        arcs = self.arcs[self.clusters[state]] if state in self.clusters else []
        return [option for option in arcs if state in option.policy]
