"""What a request means: one robot's policy, and each connection's history and noise."""

import time
import warnings
from collections import deque
from typing import Any

from octojax.errors import OctojaxError
from octojax.policy import Policy
from octojax.policy.agenda import Agenda
from octojax.policy.past import ACTION, executed
from octojax.policy.request import Request
from octojax.policy.scenes import Scene
from octojax.robot.client import Client
from octojax.serve.keys import Keys

_OPTIONS = {
    "step": (int, "a whole number"),
    "seed": (int, "a whole number"),
    "reset": (bool, "true or false"),
    "history": (list, "a list of the earlier observations, oldest first"),
    "demonstration": (list, "a list of observations, each with its action"),
    "subtask": (str, "text"),
    "goal": (dict, "a map of the cameras' frames"),
    "grippers_open": (dict, "a map from each gripper's name to true or false"),
}


class Service:
    """Warm once it is made.

    Args:
        client: takes the place of the spec's own mapping.
        prompt: for requests that have none.
        keep_history: without it, a request that brings no history is read as the start of an episode.
        pause: the seconds after which the frames of a client that counts no steps are forgotten.
    """

    def __init__(
        self,
        policy: Policy,
        robot: str | None = None,
        client: Client | None = None,
        *,
        prompt: str | None = None,
        keep_history: bool = True,
        pause: float = 5.0,
    ) -> None:
        try:
            self.robot = policy.choose(robot)
        except OctojaxError as error:
            raise OctojaxError(str(error).replace("robot=", "--robot")) from None
        self.policy, self.prompt, self.pause = policy, prompt, pause
        body, layout = policy.robots[self.robot], policy.description.layout
        policy.require_actions()
        self.planner = policy.planner(self.robot)
        planned = [self.planner.description.robots[self.planner.robot]] if self.planner else []
        self.keys = Keys(body, client or body.spec.client, *planned)
        self.kept = layout.history - 1 if keep_history else 0
        """Earlier frames that a connection holds."""
        execution = policy.description.execution
        self.steps = execution.execution_horizon if execution.kind == "receding" else None
        """The actions in a reply, if the recipe runs only so many of each chunk."""
        self.prompt_keys = ("prompt", *body.spec.instruction_fields)
        self.metadata = {
            "robot": self.robot,
            "rate_hz": body.spec.control_hz,
            "history": layout.history,
            "horizon": layout.horizon,
            "inputs": list(dict.fromkeys(self.keys.inputs.values())),
            "actions": self.keys.actions,
            "execution": execution.kind,
            "execution_horizon": execution.stride,
        }
        if self.planner:
            self.metadata["plan_every"] = self.plan_every = execution.plan_every or self.planner.every
        scene = Scene.typical(description := policy.description, self.robot, description.text())
        history, goal = scene.observations(description)
        if self.planner:
            theirs = Scene.typical(self.planner.description, self.planner.robot, None).observations(
                self.planner.description
            )
            history[-1] = theirs[0][-1] | history[-1]
        policy.predict(history, prompt or scene.instruction, goal=goal, robot=self.robot, seed=0)

    def describe(self) -> str:
        """The choices that were made, for whoever started the server."""
        facts, fields = self.metadata, ", ".join(f"{name} ({width})" for name, width in self.keys.actions.items())
        rate = f"{hz:g} Hz" if (hz := facts["rate_hz"]) else "an unknown rate"
        reads = ", ".join(dict.fromkeys(self.keys.inputs.values()))
        steps = self.steps or facts["horizon"]
        text = f"{self.robot} reads {reads}. Its actions are {fields}, in chunks of {steps} at {rate}."
        if facts["execution"] == "ensemble":
            text += f"\n{self.policy.description.execution.advice} That is left to the client."
        if self.kept:
            text += (
                f"\nIt sees {facts['history']} consecutive frames, so a request without `step` or `history` gets one "
                f"action. A new prompt, `reset` or a pause of {self.pause:g} s starts an episode."
            )
        return text


class Session:
    """One connection. Its answers depend on no other's."""

    def __init__(self, service: Service) -> None:
        self._service, self._frames = service, deque[dict[str, Any]](maxlen=service.kept)
        self._requests = 0
        self._prompt: str | None = None
        self._step: int | None = None
        self._agenda: Agenda | None = None
        self._clock = 0
        """The step that a client which counts none has reached."""

    def answer(self, request: dict[Any, Any], idle: float = 0.0) -> dict[str, Any]:
        """`idle` is the client's time in seconds from the last answer to this request."""
        service, options, prompt = self._service, self._options(request), self._read_prompt(request)
        step, current = options.get("step"), service.keys.observation(request)
        follows = (self._step is None and idle <= service.pause) if step is None else step - 1 == self._step
        if not follows or options.get("reset") or prompt != self._prompt or "history" in options:
            self._frames.clear()
        earlier, layout = list(self._frames), service.policy.description.layout
        read, room = service.keys.step if layout.trajectory else service.keys.observation, layout.history - 1
        if "history" in options and room:  # with past actions, any earlier step may say how a gripper was left
            steps = options["history"][0 if layout.trajectory else -room :]
            earlier = [read(one, "An item of the history") for one in steps]
        if (shown := options.get("demonstration")) is not None:
            shown = [read(one, "An item of the demonstration") for one in shown]
        goal = service.keys.goal(options["goal"]) if "goal" in options else None

        # Python would otherwise remember the text of every warning, and these quote the client.
        with warnings.catch_warnings(record=True, action="always") as caught:
            began = time.perf_counter()
            subtask = self._subtask([*earlier, current], prompt, options, idle)
            chunk = service.policy.predict(
                [*earlier, current],
                prompt,
                goal=goal,
                demonstration=shown,
                subtask=subtask,
                robot=service.robot,
                seed=options.get("seed", self._requests),
                grippers_open=options.get("grippers_open"),
            )
            timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
        self._requests, self._prompt, self._step = self._requests + 1, prompt, step
        if layout.trajectory:  # which predicts one action, and takes it to be the one that is carried out
            taken = {field: x[0] for field, x in chunk.items()} if isinstance(chunk, dict) else chunk[0]
            current[ACTION] = executed(service.policy.robots[service.robot].spec, taken, options.get("grippers_open"))
        if "history" not in options:  # such a client may run any number of steps before it asks again
            self._frames.append(current)
        # Only a client that is given a single action must come back at the very next step.
        count = 1 if service.kept and not options.keys() & {"step", "history"} else service.steps
        reply: dict[str, Any] = {
            "actions": service.keys.join(chunk)[:count],
            "frames": len(earlier) + 1,
            "server_timing": timing,
        }
        self._clock += len(reply["actions"])
        reply |= {"subtask": subtask} if subtask else {}
        return reply | ({"warnings": [str(warning.message) for warning in caught]} if caught else {})

    def _subtask(self, history: list[Any], prompt: str | None, options: dict[str, Any], idle: float) -> str | None:
        service, step, given = self._service, options.get("step"), options.get("subtask")
        if given:  # one that is refused must not stay on the agenda
            service.policy.check_subtask(prompt, given, service.robot)
        if not service.planner:
            return None
        again = idle > service.pause if step is None else self._step is None or step <= self._step
        if self._agenda is None or again or options.get("reset") or prompt != self._prompt:
            self._agenda, self._clock = Agenda(service.plan_every), 0
        asked = Request(history, prompt, None, 0, subtask=given, agenda=self._agenda, step=step or self._clock)
        return service.policy.subtasks([asked], service.robot)[0]

    def _options(self, request: dict[Any, Any]) -> dict[str, Any]:
        """A name that one of the robot's inputs has is no option."""
        taken = {name.partition("/")[0] for name in self._service.keys.inputs.values()}
        options = {name: request[name] for name in _OPTIONS if request.get(name) is not None and name not in taken}
        for name, value in options.items():
            kind, wanted = _OPTIONS[name]
            flags = value.items() if name == "grippers_open" and type(value) is dict else ()
            if type(value) is not kind or any((type(key), type(flag)) != (str, bool) for key, flag in flags):
                raise OctojaxError(f"'{name}' must be {wanted}.")
            if isinstance(value, int) and not 0 <= value < 2**31:
                raise OctojaxError(f"'{name}' must be from 0 to {2**31 - 1}.")
        return options

    def _read_prompt(self, request: dict[Any, Any]) -> str | None:
        for key in self._service.prompt_keys:
            if not isinstance(prompt := request.get(key), str | None):
                raise OctojaxError(f"'{key}' must be text.")
            if prompt:
                return prompt
        return self._service.prompt
