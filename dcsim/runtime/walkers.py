"""Gymnasium tasks on the runtime: a walker as a site, and the combiner's side of a round."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from agents.schedule import Round
from agents.walking import Walk, walk
from dcsim.envs import gridworlds
from dcsim.model.grid import Grid
from dcsim.model.streams import Purpose, stream
from dcsim.policies.acting import Networks
from dcsim.policies.learners import walkers
from dcsim.policies.learners.halves import Arrays
from dcsim.policies.learners.walkers import Task
from dcsim.policies.trained import unflatten
from dcsim.runtime.checkpoints import Checkpoints, answer_checkpoint
from dcsim.runtime.hub import Ask, Emit, Hub
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Care, GridPlan
from dcsim.runtime.stopwatch import Stopwatch
from dcsim.runtime.student import Student
from dcsim.runtime.teacher import Played, Teacher


@lru_cache(maxsize=1)
def grid_task(grid: Grid, agent: str) -> Task:
    world = gridworlds.build(grid)
    rooms = world.rooms
    if grid.grid.split == "auto":
        from agents.decomposition import find_split

        rng = stream(grid.seed, Purpose.DISCOVERY, None, 0)
        split = find_split(world, grid.subspaces, grid.grid.discovery_steps, rng)
        rooms = np.array(list(map(split, world.observations)))
    room_of = dict(zip(map(bytes, world.observations), rooms.tolist(), strict=True))
    return Task(
        world,
        lambda observation: room_of[observation.tobytes()],
        grid.subspaces,
        agent,
        grid.learning,
        grid.seed,
        GridPlan(scenario=grid, policy=agent).sites,
        lambda policy: world.expected_return(policy.for_states(world.observations, rooms)),
    )


class WalkerWorker:
    def __init__(self, task: Task, site: int, checkpoints: str | None) -> None:
        self.task, self.site, self.stopwatch = task, site, Stopwatch()
        self.half = (
            walkers.UnifiedWalker(task) if task.agent == "unified" else walkers.Walker(task, site)
        )
        self.student = Student(self.half.memory)
        self.checkpoints = Checkpoints(checkpoints, f"site{site}")

    def handle(self, message: Message) -> Message:
        if message.subject != "walk":
            return answer_checkpoint(message, self.checkpoints, self.student)
        task, networks = self.task, self.student.networks
        round_ = task.rounds[message.values["round"]]
        networks |= unflatten(message.arrays, "weights/")
        with self.stopwatch("simulating"):
            rngs = [stream(task.seed, Purpose.TRAIN, self.site, n) for n in round_.episodes]
            options = {"room": self.site} if task.walkers > 1 else None
            policy = task.policy(networks, round_.combined)
            steps = walk(task.env, policy, rngs, round_.epsilon, task.learning.discount, options)
        with self.stopwatch("learning"):
            lesson = self.half.learn(round_, steps)
        networks |= lesson.networks
        values = {"loss": lesson.loss, "updates": lesson.updates, "seconds": self.stopwatch.take()}
        return Message("results", values, lesson.sent | self._results(steps))

    def _results(self, steps: Walk) -> Arrays:
        counted = (steps.steps.continues, steps.crosses)
        moves = [
            np.bincount(steps.subspaces[rows], minlength=self.task.subspaces) for rows in counted
        ]
        return {"results/returns": np.array(steps.returns), "results/moves": np.array(moves)}


class Walks:
    """The task as the teacher sees it. Validation is the combiner's, which has every network."""

    shares_weights = True

    def __init__(self, task: Task, hub: Hub) -> None:
        self.task, self.hub = task, hub

    def collect(self, round_: Round, briefings: Sequence[Arrays], networks: Networks) -> Played:
        validation = self._value(networks, round_.combined)
        replies = self.hub.ask([Message("walk", {"round": round_.index}, b) for b in briefings])
        returns = np.concatenate([reply.arrays["results/returns"] for reply in replies])
        moves = np.sum([reply.arrays["results/moves"] for reply in replies], axis=0)
        self.hub.episodes_done += len(round_.episodes)
        self.hub.show_progress()
        digest = hashlib.sha256(returns.tobytes()).hexdigest()
        return Played(
            replies, float(returns.mean()), validation, int(moves[0].sum()), moves, digest
        )

    def validate(self, briefings: Sequence[Arrays], networks: Networks) -> float:
        return self._value(networks, combined=True)

    def _value(self, networks: Networks, combined: bool) -> float:
        task, policy = self.task, self.task.policy(networks, combined)
        if task.exact_return:
            return task.exact_return(policy)
        numbers = range(task.learning.validation_episodes)
        rngs = [stream(task.seed, Purpose.VALIDATE, None, number) for number in numbers]
        return float(np.mean(walk(task.env, policy, rngs, 0, 0).returns))


def conduct_walks(task: Task, ask: Ask, emit: Emit, checkpoints: str | None, care: Care) -> None:
    hub = Hub(task.walkers, ask, emit, task.learning.episodes)
    half = walkers.Combiner(task.problem, task.learning, task.seed) if task.agent == "ssd" else None
    Teacher(hub, Walks(task, hub), task.rounds, half, checkpoints, care).train()
    emit(Message("traffic", vars(hub.traffic)))
