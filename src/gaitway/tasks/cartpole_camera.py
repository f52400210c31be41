"""The cart and pole from pixels, declared from terms."""

from dataclasses import replace

from gaitway.config import Term
from gaitway.managers import Observation, Task
from gaitway.sim import Camera
from gaitway.tasks.cartpole import cartpole
from gaitway.tasks.cartpole_camera_direct import AGENT, CONTROL_DT, HEIGHT, HISTORY, VIEW, WIDTH
from gaitway.terms.cameras import camera_rgb


def cartpole_camera() -> Task:
    """`cartpole`, with a policy that sees only images. The critic sees the joints."""
    task = cartpole()
    return replace(
        task,
        control_dt=CONTROL_DT,
        sensors={"camera": Term(Camera, width=WIDTH, height=HEIGHT, **VIEW)},
        observations={
            "policy": {"rgb": Observation(camera_rgb, history=HISTORY)},
            "critic": task.observations["policy"],
        },
        agent=AGENT,
    )
