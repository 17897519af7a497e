"""A run between sites, in which a test may change what they and the combiner send."""

from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from dcsim.learners.table import parse_policy
from dcsim.runtime import messages
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.wire.codec import decode, encode

STEPS = {  # by the type of the question: its own name, and that of the answer
    messages.AskBackground: ("ask", "background"),
    messages.Begin: ("begin", "ready"),
    messages.Post: ("window", "mail"),
    messages.Settle: ("settle", "outcomes"),
    messages.Outcomes: ("finish", "results"),
}


def carried(message):
    return decode(encode(message), messages.Message)


def run_with(scenario, policy, meddle, episodes=2):
    """`meddle` sees each message with its step. It may change it in place, or return another.

    A site's mail comes as lists of records, not as bytes.
    """
    plan = CenterPlan(scenario=scenario, policy=parse_policy(policy), episodes=episodes)
    sites = [plan.site(site) for site in range(len(plan.site_names))]

    def meddled(step, message):
        copy = carried(message)
        if step != "mail":
            return carried(meddle(step, copy) or copy)
        world = sites[0].__self__.batch.world
        mail = SimpleNamespace(
            offloads=[np.frombuffer(bytearray(own), world.jobs.dtype) for own in copy.offloads],
            reports=[np.frombuffer(bytearray(copy.reports), world.posted.dtype)],
        )
        other = meddle(step, mail)
        offloads, reports = [own.tobytes() for own in mail.offloads], mail.reports[0].tobytes()
        return carried(other or replace(copy, offloads=offloads, reports=reports))

    def answer(site, question):
        there, back = STEPS[type(question)]
        return meddled(back, site(meddled(there, question)))

    plan.conduct(lambda questions: list(map(answer, sites, questions)), lambda event: None)


def setting(step, kind, field, value):
    """Return a meddler that sets one field of the first such record that it sees."""
    left = [value]

    def meddle(seen, message):
        if seen == step:
            for table in getattr(message, kind) if step == "mail" else [message.jobs]:
                if left and len(table):
                    table[field][0] = left.pop()

    return meddle
