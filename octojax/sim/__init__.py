"""The built-in tabletop world. Importing this registers `octojax/Tabletop-v0` with Gymnasium."""

import gymnasium

from octojax.sim.env import Tabletop
from octojax.sim.robots import ROBOTS
from octojax.sim.tasks import SKILLS

__all__ = ["ROBOTS", "SKILLS", "Tabletop"]

gymnasium.register("octojax/Tabletop-v0", entry_point="octojax.sim.env:Tabletop")
