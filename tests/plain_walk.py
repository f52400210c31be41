"""The walk test, written a second time with no gaitway: python plain_walk.py ROBOT POLICY"""

import itertools
import json
import runpy
import sys
from pathlib import Path

import mujoco
import numpy as np

sys.modules["gaitway"] = sys.modules["torch"] = None  # importing either now fails
example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "drive.py"))
model, session, meta = example["load"](*sys.argv[1:3])
trials = int(sys.argv[3]) if len(sys.argv) > 3 else 64
feet = np.flatnonzero((model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE) & (model.geom_contype > 0))
standing = model.key_qpos[0, 2]
rng = np.random.default_rng(1)
falls, errors, swings = 0, [], [[] for _ in feet]

for _ in range(trials):
    commands = rng.uniform([-1, -0.5, -1], [1, 0.5, 1], (2, 3))
    velocities, touching = [], []
    for data in example["drive"](model, session, meta, np.repeat(commands, 250, 0)):
        rotation = data.xmat[1].reshape(3, 3)
        if rotation[2, 2] < 0.5 or data.qpos[2] < standing / 2:
            falls += 1
            break
        velocities.append([*(data.qvel[:3] @ rotation)[:2], data.qvel[5]])
        touching.append(np.isin(feet, data.contact.geom))
    else:
        for command, scored in zip(commands, (slice(50, 250), slice(300, 500)), strict=True):
            errors.append(np.mean(velocities[scored], 0) - command)
            if np.linalg.norm(command[:2]) > 0.3:
                for own, down in zip(swings, np.transpose(touching[scored]), strict=True):
                    own += [0.02 * len(list(run)) for on, run in itertools.groupby(down) if not on]

errors = np.array(errors)
result = {
    "falls": falls,
    "velocity_error": np.linalg.norm(errors[:, :2], axis=1).mean(),
    "yaw_rate_error": np.abs(errors[:, 2]).mean(),
    "swing_time": min(np.average(own, weights=own) for own in swings),
}
print(json.dumps(result))
