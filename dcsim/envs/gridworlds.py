"""Gridworlds: the small test cases of Wong 2021, chapters 5 and 7, and four rooms."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from dcsim.envs import NoEpisodeError
from dcsim.errors import UserError
from dcsim.scenario.grid import Grid

MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # up, right, down, left as (x, y)
MIN_SIZE, MAX_SIZE = 5, 200
CELL_PIXELS = 12
WALL, AGENT, GOAL = (60, 60, 66), (214, 69, 65), (46, 139, 87)
ROOM_COLOURS = np.array([(226, 236, 248), (252, 240, 214), (228, 244, 226), (240, 228, 244)])


class Gridworld(gymnasium.Env[np.ndarray, np.int64]):
    """A walker on a square grid, held as tables so that any policy's return is known exactly.

    Actions are up, right, down and left, and a move into a wall or off the edge stays put. The
    observation starts with (x, y). A step pays for the state that it arrives in. An episode is
    `truncated` after `horizon` steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    # For each of the S states:
    observations: np.ndarray  # [S, 2 or 3] float32
    successors: np.ndarray  # [S, 4]
    rewards: np.ndarray  # [S]
    starts: np.ndarray  # [S] probabilities
    rooms: np.ndarray  # [S] the hand-made split into sub-spaces
    terminal: np.ndarray  # [S] bool

    def __init__(
        self, walls: np.ndarray, goals: list[tuple[int, int]], horizon: int, render_mode: str | None
    ) -> None:
        self.walls, self.goals, self.horizon, self.render_mode = walls, goals, horizon, render_mode
        size, cells = len(walls), np.argwhere(~walls)
        numbers = np.full((size + 2, size + 2), -1)
        numbers[1:-1, 1:-1][~walls] = np.arange(len(cells))
        beyond = numbers[tuple(np.moveaxis(cells[:, None] + MOVES + 1, 2, 0))]
        within = np.where(beyond < 0, np.arange(len(cells))[:, None], beyond)

        assigned = np.repeat(np.arange(len(goals)), len(cells))  # each goal has a copy of the cells
        self.cells = np.tile(cells, (len(goals), 1))
        self.successors = np.tile(within, (len(goals), 1)) + len(cells) * assigned[:, None]
        self.to_goal = np.linalg.norm(self.cells - np.take(goals, assigned, axis=0), axis=1)
        columns = 3 if len(goals) > 1 else 2
        self.observations = np.column_stack([self.cells, assigned])[:, :columns].astype(np.float32)
        self.starts = (np.arange(len(assigned)) == 0).astype(float)  # the top left corner
        self.terminal = np.zeros(len(assigned), bool)
        self.observation_space = spaces.Box(0, self.observations.max(axis=0))
        self.action_space = spaces.Discrete(len(MOVES))
        self.state, self.steps, self.under_way = 0, 0, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"room": i}` starts in that room only."""
        super().reset(seed=seed)
        room = (options or {}).get("room")
        starts = self.starts if room is None else self.starts * (self.rooms == room)
        if not starts.any():
            raise UserError(f"no episode of this gridworld starts in room {room}")
        self.state, self.steps = int(self.np_random.choice(len(starts), p=starts / starts.sum())), 0
        self.under_way = True
        return self.observations[self.state].copy(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.under_way:
            raise NoEpisodeError("no episode is under way: call reset() before step()")
        if action not in (0, 1, 2, 3):
            raise UserError(f"actions are the whole numbers from 0 to 3: got {action!r}")
        state = self.state = self.successors.item(self.state, int(action))
        self.steps += 1
        ended, out_of_time = self.terminal.item(state), self.steps >= self.horizon
        self.under_way = not (ended or out_of_time)
        return self.observations[state].copy(), self.rewards.item(state), ended, out_of_time, {}

    def render(self) -> Any:
        picture = np.full((*self.walls.shape, 3), WALL, np.uint8)
        picture[tuple(self.cells.T)] = ROOM_COLOURS[self.rooms % len(ROOM_COLOURS)]
        picture[tuple(np.transpose(self.goals))] = GOAL
        picture[tuple(self.cells[self.state])] = AGENT
        return picture.swapaxes(0, 1).repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def _return(self, pick: Any) -> float:
        """Value iteration over the episode's steps."""
        values, goes_on = np.zeros(len(self.rewards)), ~self.terminal
        for _ in range(self.horizon):
            values = pick((self.rewards + goes_on * values)[self.successors])
        return float(self.starts @ values)

    def optimal_return(self) -> float:
        return self._return(lambda values: values.max(axis=1))

    def random_return(self) -> float:
        return self._return(lambda values: values.mean(axis=1))

    def best_actions(self, discount: float) -> np.ndarray:
        """Return what a learner with this discount does in each state if its values are exact."""
        worth = self.rewards  # of arriving in each state
        for _ in range(self.horizon):
            worth = self.rewards + discount * ~self.terminal * worth[self.successors].max(axis=1)
        return worth[self.successors].argmax(axis=1)

    def expected_return(self, actions: np.ndarray) -> float:
        """Return the exact value of taking `actions[s]` in each state s."""
        successors = self.successors[np.arange(len(actions)), actions]
        (states,), goes_on, total = self.starts.nonzero(), ~self.terminal, 0.0
        weights = self.starts[states]
        for _ in range(self.horizon):
            states = successors[states]
            total, weights = total + weights @ self.rewards[states], weights * goes_on[states]
        return float(total)


def _open_grid(size: int) -> np.ndarray:
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise UserError(f"a gridworld's size is from {MIN_SIZE} to {MAX_SIZE}, not {size}")
    return np.zeros((size, size), bool)


class RoomMaze(Gridworld):
    """Two rooms and a gate, from the top left to the bottom right (equations 5.1 and 5.2).

    Every step pays for how much nearer the target is than it was at the start, so only the time
    limit ends an episode. With `reward="sub-goal"` the target in the first room is the gate.
    """

    def __init__(
        self,
        size: int = 35,
        reward: Literal["sub-goal", "single-goal"] = "sub-goal",
        render_mode: str | None = None,
    ) -> None:
        if reward not in ("sub-goal", "single-goal"):
            raise UserError(f"reward is {reward!r}: use 'sub-goal' or 'single-goal'")
        walls, gate = _open_grid(size), (size // 2, size // 3)
        walls[gate[0]], walls[gate] = True, False
        super().__init__(walls, [(size - 1, size - 1)], 8 * size, render_mode)
        self.rooms = (self.cells[:, 0] >= gate[0]).astype(int)
        self.rewards = self.to_goal[0] - self.to_goal
        if reward == "sub-goal":
            to_gate = np.linalg.norm(self.cells - gate, axis=1)
            self.rewards = np.where(self.rooms, self.rewards, to_gate[0] - to_gate)


class TwoGoals(Gridworld):
    """A goal at the left edge and one at the right (chapter 7). The third observation says which.

    An episode starts anywhere. It is assigned the nearer goal or, with probability `epsilon`, the
    farther one, and every step pays minus the distance. The sub-spaces are vertical strips.
    """

    def __init__(
        self, size: int = 16, epsilon: float = 0.1, strips: int = 2, render_mode: str | None = None
    ) -> None:
        if not (0 <= epsilon <= 1 and 1 <= strips <= size):
            raise UserError("epsilon is from 0 to 1, and strips from 1 to the size")
        super().__init__(
            _open_grid(size), [(0, size // 2), (size - 1, size // 2)], 2 * size, render_mode
        )
        self.rooms = self.cells[:, 0] * strips // size
        self.rewards = -self.to_goal
        is_near = self.observations[:, 2] == self.cells[:, 0] * 2 // size
        self.starts = np.where(is_near, 1 - epsilon, epsilon) / size**2


class FourRooms(Gridworld):
    """Four rooms and four doors, from the top left to the bottom right, which ends the episode.

    Every step pays -1.
    """

    def __init__(self, size: int = 11, render_mode: str | None = None) -> None:
        walls, middle = _open_grid(size), size // 2
        walls[middle] = walls[:, middle] = True
        for door in (size // 4, size - 1 - size // 4):
            walls[middle, door] = walls[door, middle] = False
        super().__init__(walls, [(size - 1, size - 1)], 4 * size * size, render_mode)
        self.rooms = (self.cells >= middle) @ np.array([1, 2])
        self.rewards = np.full(len(self.cells), -1.0)
        self.terminal = self.to_goal == 0


def build(config: Grid) -> Gridworld:
    layout = config.grid.model_dump(exclude={"kind", "split", "discovery_steps", "walkers"})
    return {"maze": RoomMaze, "two-goals": TwoGoals, "four-rooms": FourRooms}[config.grid.kind](
        **layout
    )
