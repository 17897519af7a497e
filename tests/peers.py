"""A run between site workers, in which a test may change what they send."""

from dcsim.runtime import roles
from dcsim.runtime.plan import Plan
from dcsim.runtime.wire.codec import decode, encode


def run_with(scenario, policy, meddle, **options):
    """`meddle` sees the arrays of each message, with its subject, and may change them in place."""
    plan = Plan(scenario=scenario, policy=policy, episodes=2, **options)
    sites = [roles.site(plan, site) for site in range(plan.sites)]

    def carried(message):
        message = decode(encode(message))
        meddle(message.subject, message.arrays)
        return message

    def ask(messages):
        return [carried(site(carried(m))) for site, m in zip(sites, messages, strict=True)]

    roles.conduct(plan, ask, lambda message: None)


def setting(subject, table, field, value):
    """Return a meddler that sets one field of the first such record that it sees."""
    left = [value]

    def meddle(seen, arrays):
        if seen == subject and left and len(arrays.get(table, ())):
            arrays[table][field][0] = left.pop()

    return meddle
