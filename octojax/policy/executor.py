"""Turns a policy's chunks into one action for each control step."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from octojax.errors import OctojaxError
from octojax.execution import Kind
from octojax.policy.agenda import Agenda
from octojax.policy.ensemble import blend, ensemble_weights
from octojax.policy.inputs import RawObservation, Steps
from octojax.policy.past import ACTION, executed
from octojax.policy.policy import Chunk, Policy
from octojax.policy.request import Request
from octojax.robot.component import spans
from octojax.types import Guide

Submit = Callable[[Request], "Future[np.ndarray]"]


class _Plan(NamedTuple):
    start: int
    """The step that its first action is for."""
    due: int
    """The step at which it comes into use."""
    actions: Future[np.ndarray]  # [H, a] in model space


class Executor:
    """Runs one robot's episodes, and keeps their history.

    With a `delay`, predictions run on another thread while `act` goes on returning actions. Each comes into use
    exactly that many steps after its observation, and `act` waits if it is late. So the actions never depend on the
    clock, and an evaluation sees those that the robot would.

    `kind` and `settings` change the `Execution` that the policy was trained with.
    `submit` replaces the thread, to gather many executors' requests.
    """

    def __init__(
        self,
        policy: Policy,
        kind: Kind | None = None,
        *,
        robot: str | None = None,
        submit: Submit | None = None,
        **settings: Any,
    ) -> None:
        self.policy, self.robot = policy, policy.choose(robot)
        policy.require_actions()
        self.execution = execution = policy.description.execution.changed(kind, **settings)
        self._spec, self._layout = policy.robots[self.robot].spec, policy.description.layout
        execution.check(self._layout.horizon, policy.description.model.guidable)
        self._planner = policy.planner(self.robot)
        if execution.plan_every and not self._planner:
            raise OctojaxError("plan_every is for a policy that writes subtasks, or that has a planner.")
        self._agenda: Agenda | None = None
        self._pauses = execution.delay > execution.overlap
        for name, part in self._spec.action.items():
            if self._pauses and not part.can_hold_still:
                raise OctojaxError(f"The spec doesn't say how to hold '{name}' still during the delay. Use async.")
        self._moves = np.concatenate([[part.differential] * part.model_size for part in self._spec.action.values()])
        thread = ThreadPoolExecutor(1, "octojax-policy")
        self._submit = submit or (lambda request: thread.submit(lambda: policy.plan([request], robot)[0]))
        self._step: int | None = None
        self._episodes = 0
        self.late = 0
        """The steps of this episode at which `act` had to wait for a prediction that was due."""
        self.taken = np.zeros(len(self._moves))
        """The latest action `[a]` in model space."""

    def reset(
        self,
        instruction: str | None = None,
        *,
        goal: RawObservation | None = None,
        demonstration: Steps | None = None,
        seed: int | None = None,
    ) -> None:
        """Begins an episode. `seed` fixes its noise, and is by default the count of earlier episodes."""
        self._step = None
        if seed is not None and seed < 0:
            raise OctojaxError(f"A seed must be 0 or more, not {seed}.")
        self._instruction, self._goal = instruction, self.policy.checked_task(instruction, goal, self.robot)
        self._demonstration = self.policy.checked_demonstration(demonstration, self.robot)
        self._seed, self._episodes = self._episodes if seed is None else seed, self._episodes + 1
        self._history: deque[RawObservation] = deque(maxlen=self._layout.history)
        self._plans: list[_Plan] = []
        self._grippers_open: dict[str, bool] = {}
        self._agenda = Agenda(self.execution.plan_every or self._planner.every) if self._planner else None
        self._override: str | None = None
        self._step, self._next_request, self.late = 0, 0, 0

    @property
    def subtask(self) -> str | None:
        """That of the latest prediction, if the policy plans."""
        return self._agenda.current if self._agenda else None

    def override(self, subtask: str | None) -> None:
        """From the next prediction on, this subtask takes the place of the planner's. None hands back to it."""
        self._current()
        if subtask:
            self.policy.check_subtask(self._instruction, subtask, self.robot)
        self._override = subtask

    def act(self, observation: RawObservation) -> Chunk:
        """The action `[width]` for this step, in the robot's own units and within its limits."""
        self.observe(observation)
        return self.take()

    def observe(self, observation: RawObservation) -> None:
        """The first half of `act`. An observation that is refused leaves the episode as it was."""
        step = self._current()
        self._history.append(self.policy.checked(observation, self.robot))
        if step < self._next_request:
            return
        seed = int(np.random.SeedSequence([self._seed, step]).generate_state(1)[0])
        guide = self._guide(step) if self.execution.kind == "rtc" else None
        due = step + self.execution.delay if step else 0  # nothing moves before the first chunk
        start = step if self.execution.overlap else due
        request = Request(list(self._history), self._instruction, self._goal, seed, guide, self._demonstration)
        request = request._replace(subtask=self._override, agenda=self._agenda, step=step)
        self._plans.append(_Plan(start, due, self._submit(request)))
        self._next_request = start + self.execution.stride

    def take(self) -> Chunk:
        """The second half of `act`."""
        step = self._current()
        self._plans = [plan for plan in self._plans if step < plan.start + self._layout.horizon]
        usable = [plan for plan in self._plans if plan.due <= step]
        if self._pauses and self._plans[-1].due > step:
            action = np.where(self._moves, 0, self.taken)
        elif self.execution.kind == "ensemble":
            predictions = np.stack([self._wait(plan)[step - plan.start] for plan in usable])
            action = blend(self._spec, predictions, ensemble_weights(len(usable), self.execution.decay))
        else:
            action = self._wait(usable[-1])[step - usable[-1].start]
        self._step = None
        command = self.policy.commands(action[None, None], self.robot, self._grippers_open)
        command = {field: x[0, 0] for field, x in command.items()} if isinstance(command, dict) else command[0, 0]
        if self._layout.trajectory:
            self._history[-1] = {**self._history[-1], ACTION: executed(self._spec, command, self._grippers_open)}
        for name, span in spans(self._spec.action).items():
            if self._spec.action[name].relative_gripper:
                self._grippers_open.pop(name, None)  # fingers that differ are all commanded again
                if len(openings := set((action[span] >= 0.5).tolist())) == 1:
                    self._grippers_open[name] = openings.pop()
        self._step, self.taken = step + 1, action
        return command

    def _current(self) -> int:
        if self._step is None:
            raise OctojaxError("Call reset(instruction) to begin an episode, and again after a prediction has failed.")
        return self._step

    def _wait(self, plan: _Plan) -> np.ndarray:
        step, self._step = self._step, None  # so that a failure, or Ctrl-C, ends the episode
        self.late += bool(plan.due and self.execution.delay and not plan.actions.done())
        actions, self._step = plan.actions.result(), step
        return actions

    def _guide(self, step: int) -> Guide:
        """What is left of the running chunk. The first has no weight, so that one program serves every request."""
        horizon = self._layout.horizon
        if not self._plans:
            return Guide(np.zeros((horizon, len(self._moves))), np.zeros(horizon))
        ahead = np.minimum(np.arange(horizon) + step - self._plans[-1].start, horizon - 1)
        return Guide(self._wait(self._plans[-1])[ahead], self.execution.soft_mask(horizon))
