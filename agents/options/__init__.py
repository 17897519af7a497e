"""The automaton controller over options: a reconstruction of Mousavi et al. 2014."""

from agents.options.automaton import Automaton
from agents.options.discovery import Discovery, Option, discover
from agents.options.smdp import Settings, SmdpAgent

__all__ = ["Automaton", "Discovery", "Option", "Settings", "SmdpAgent", "discover"]
