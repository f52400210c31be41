"""UniLab's stock Go2, offline. As a script, in UniLab's environment, it judges checkpoints.

They are judged in UniLab's own env, as they were trained, by the walk test's commands and errors.
That is milder than the walk test: the physics is training's, a low base is no fall, and the swing
time is not asked for. Each is judged again on the narrower commands that it was trained on.
"""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

TASK = "go2_joystick_flat"
TRIALS, SEGMENTS, STEPS, SETTLING = 64, 2, 250, 50
WALK_TEST, TRAINED_ON = ([-1, -0.5, -1], [1, 0.5, 1]), ([-0.6, -0.4, -0.8], [1, 0.4, 0.8])

_TETRAHEDRON = "v 0 0 0\nv .01 0 0\nv 0 .01 0\nv 0 0 .01\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def local_scene(package):
    """The setting for the scene. Its meshes are only seen, and are downloads: any shape will do."""
    robot = package / "assets" / "robots" / "go2"
    (robot / "assets").mkdir(exist_ok=True)
    for name in re.findall(r'<mesh file="(.+?)"', (robot / "go2.xml").read_text()):
        if not (file := robot / "assets" / name).exists():
            file.write_text(_TETRAHEDRON)
    return f"env.scene.model_file={robot / 'scene_flat.xml'}"


def make(num_envs):
    """The env behind UniLab's RSL-RL adapter, and the learner's settings."""
    import hydra
    from unilab.base.config_adapter import create_env
    from unilab.rl import RslRlVecEnvAdapter
    from unilab.scripts.train_rsl_rl import build_ppo_env_cfg_override
    from unilab.training import algo_config_dict, ensure_registries

    package = Path(find_spec("unilab").origin).parent
    with hydra.initialize_config_dir(str(package / "conf" / "ppo"), version_base="1.3"):
        cfg = hydra.compose("config", [f"task={TASK}/mujoco", local_scene(package)])
    ensure_registries()
    env = create_env(cfg, num_envs=num_envs, env_cfg_override=build_ppo_env_cfg_override(cfg))
    return RslRlVecEnvAdapter(env), algo_config_dict(cfg)


def judge(files):
    import numpy as np
    import torch
    from rsl_rl.runners import OnPolicyRunner

    env, settings = make(2 * TRIALS)
    runner = OnPolicyRunner(env, settings, None, "cpu")
    drawn = [
        np.random.default_rng(0).uniform(*limits, (SEGMENTS, TRIALS, 3))
        for limits in (WALK_TEST, TRAINED_ON)
    ]
    commands = torch.tensor(np.concatenate(drawn, 1), dtype=torch.float32)
    for file in files:
        runner.load(file, map_location="cpu")
        policy, (obs, _) = runner.get_inference_policy("cpu"), env.reset()
        fallen, errors = torch.zeros(2 * TRIALS, dtype=torch.bool), []
        for command in commands:
            velocities = []
            for _ in range(STEPS):
                with torch.no_grad():
                    env.env.command_manager.get_term("twist").command.copy_(command)
                    obs, _, ended, _ = env.step(policy(obs))
                fallen |= ended
                seen = obs["critic"]  # the gyroscope first, and the velocimeter last
                velocities.append(torch.cat([seen[:, -3:-1], seen[:, 2:3]], 1))
            assert torch.equal(seen[~fallen, -10:-7], command[~fallen]), "the command was not seen"
            error = torch.stack(velocities[SETTLING:]).mean(0) - command
            errors.append(error.masked_fill(fallen[:, None], torch.nan))
        wide, narrow = map(verdict, torch.stack(errors).chunk(2, 1), fallen.chunk(2))
        yield wide | {"on_its_own_commands": narrow}


def verdict(errors, fallen):
    velocity, yaw_rate = errors[..., :2].norm(dim=2).nanmean(), errors[..., 2].abs().nanmean()
    return {
        "passed": bool(fallen.sum() <= 2 and velocity <= 0.15 and yaw_rate <= 0.15),
        "falls": int(fallen.sum()),
        "velocity_error": velocity.item(),
        "yaw_rate_error": yaw_rate.item(),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(list(judge(sys.argv[2:]))))
