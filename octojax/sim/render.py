"""Top-down pictures of a scene, drawn with OpenCV at sub-pixel precision."""

import functools

import cv2
import numpy as np

from octojax.sim.robots import Robot
from octojax.sim.scene import HALF_TABLE, OBJECT_HEIGHT, OBJECT_RADIUS, TARGET_RADIUS, Scene, Thing, Tool

_TABLE = (150, 140, 125)
_CAMERA_HEIGHT_MM = 500
_SHIFT = 4  # fractional bits in OpenCV's coordinates


def _polygon(corners: int, turn: float = 0.0, squash: float = 1.0) -> np.ndarray:
    angles = np.radians(turn) + np.arange(corners) * 2 * np.pi / corners
    return np.stack([np.cos(angles), squash * np.sin(angles)], axis=1)


_LOOKS = {
    "apple": ((220, 40, 40), OBJECT_RADIUS * _polygon(12)),
    "lime": ((50, 190, 60), OBJECT_RADIUS * _polygon(12)),
    "lemon": ((245, 225, 50), OBJECT_RADIUS * 1.1 * _polygon(12, squash=0.75)),
    "cube": ((40, 80, 230), OBJECT_RADIUS * 1.2 * _polygon(4, turn=45)),
    "plum": ((190, 50, 200), OBJECT_RADIUS * _polygon(12, squash=1.1)),
    "sponge": ((50, 215, 220), OBJECT_RADIUS * 1.3 * _polygon(4, turn=45, squash=0.7)),
    "plate": ((240, 240, 240), TARGET_RADIUS * _polygon(20)),
    "tray": ((115, 70, 30), TARGET_RADIUS * 1.25 * _polygon(4, turn=45)),
    "mat": ((60, 95, 85), TARGET_RADIUS * 1.05 * _polygon(6)),
}
_JAW = np.array([(-0.002, -0.012), (0.002, -0.012), (0.002, 0.012), (-0.002, 0.012)])


class _Canvas:
    """A square view of the table, `2 * half` metres wide around a centre. Forward is up."""

    def __init__(self, pixels: np.ndarray, half: float = HALF_TABLE, x: float = 0.0, y: float = 0.0) -> None:
        self.pixels = pixels
        scale = len(pixels) / (2 * half)
        self._scale = np.array([scale, -scale]) * 2**_SHIFT
        self._origin = (np.array([half - x, half + y]) * scale - 0.5) * 2**_SHIFT
        self._line = cv2.LINE_AA if pixels.dtype == np.uint8 else cv2.LINE_8

    def _project(self, points: np.ndarray) -> np.ndarray:
        return (points * self._scale + self._origin).astype(np.int32)

    def fill(self, points: np.ndarray, colour: tuple[float, ...]) -> None:
        cv2.fillConvexPoly(self.pixels, self._project(points), colour, self._line, _SHIFT)

    def line(self, points: np.ndarray, colour: tuple[float, ...]) -> None:
        cv2.polylines(
            self.pixels, [self._project(points)], False, colour, 1 + len(self.pixels) // 128, self._line, _SHIFT
        )


def _outline(thing: Thing) -> np.ndarray:
    return _LOOKS[thing.name][1] + (thing.x, thing.y)


def _jaws(tool: Tool) -> list[np.ndarray]:
    """Jaws look longer the nearer they are to the camera."""
    gap = 0.003 + 0.03 * tool.opening**0.5
    return [_JAW * (1 + 10 * tool.z) + (tool.x + side * gap, tool.y) for side in (-1, 1)]


@functools.lru_cache(maxsize=256)
def _cloth(number: int) -> tuple[tuple[int, ...], tuple[int, ...], list[np.ndarray]]:
    """A tablecloth's two muted colours, and the outlines of its stripes."""
    rng = np.random.default_rng([number, *b"cloth"])
    ground = rng.uniform(115, 165) + rng.uniform(-20, 20, 3)
    stripe, width, (along, across) = (
        ground + rng.uniform(-15, 15),
        rng.uniform(0.04, 0.1),
        _polygon(4, rng.uniform(0, 180))[:2],
    )
    corners = np.array([-0.5 * along, 0.5 * along, 0.5 * along + width * across, width * across - 0.5 * along])
    stripes = [corners + offset * across for offset in np.arange(-0.45, 0.4, 2 * width)]
    return tuple(ground.astype(int).tolist()), tuple(stripe.astype(int).tolist()), stripes


def colour_image(scene: Scene, robot: Robot, size: int, wrist: bool = False) -> np.ndarray:
    """`[size, size, 3]` RGB from above the table, or from the first tool looking down."""
    pixels = np.empty((size, size, 3), np.uint8)
    ground, colour, stripes = (_TABLE, _TABLE, []) if scene.background is None else _cloth(scene.background)
    cv2.rectangle(pixels, (0, 0), (size, size), ground, cv2.FILLED)
    hand = scene.tools[0]
    canvas = _Canvas(pixels, 0.06 + hand.z / 2, hand.x, hand.y) if wrist else _Canvas(pixels)
    for stripe in stripes:
        canvas.fill(stripe, colour)
    for thing in scene.targets + scene.objects:
        canvas.fill(_outline(thing), _LOOKS[thing.name][0])
    for index, tool in enumerate(scene.tools):
        if not wrist:
            canvas.line(np.array(robot.links(tool, index)), robot.colour)
        for jaw in _jaws(tool):
            canvas.fill(jaw, robot.colour)
    return pixels


def depth_image(scene: Scene, size: int) -> np.ndarray:
    """`[size, size, 1]` uint16 millimetres from the overhead camera."""
    canvas = _Canvas(np.full((size, size, 1), _CAMERA_HEIGHT_MM, np.uint16))
    for thing in scene.objects:
        lifted = sum(tool.z for tool in scene.tools if tool.held is thing)
        canvas.fill(_outline(thing), (_CAMERA_HEIGHT_MM - 1000 * (OBJECT_HEIGHT + lifted),))
    for tool in scene.tools:
        for jaw in _jaws(tool):
            canvas.fill(jaw, (_CAMERA_HEIGHT_MM - 1000 * (tool.z + 2 * OBJECT_HEIGHT),))
    return canvas.pixels
