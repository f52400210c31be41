"""Drive a robot with an exported controller, in plain MuJoCo: python drive.py ROBOT POLICY"""

import json
import sys

import mujoco
import numpy as np
import onnxruntime


def load(robot_file, policy_file):
    session = onnxruntime.InferenceSession(policy_file)
    meta = json.loads(session.get_modelmeta().custom_metadata_map["gaitway"])
    spec = mujoco.MjSpec.from_file(robot_file)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION  # the PD law replaces them
    for name in meta["joints"]:
        spec.joint(name).damping[0] = 0
    return spec.compile(), session, meta


def drive(model, session, meta, commands):
    """Follow one (vx, vy, yaw rate) per control step, and yield MuJoCo's data after each."""
    pos = [model.joint(name).qposadr[0] for name in meta["joints"]]
    vel = [model.joint(name).dofadr[0] for name in meta["joints"]]
    kp, kd, limit = (np.array(meta[key]) for key in ("stiffness", "damping", "effort_limit"))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[pos] = meta["default_pos"]
    mujoco.mj_forward(model, data)
    state = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for command in commands:
        rotation = np.zeros(9)
        mujoco.mju_quat2Mat(rotation, data.qpos[3:7])
        sensed = {
            "base_ang_vel": data.qvel[3:6],
            "projected_gravity": -rotation[6:],
            "command": command,
            "joint_pos": data.qpos[pos],
            "joint_vel": data.qvel[vel],
        }
        inputs = {name: np.array([value], np.float32) for name, value in sensed.items()}
        target, state = session.run(["joint_target", "next_state"], inputs | {"state": state})
        for _ in range(round(meta["control_dt"] / model.opt.timestep)):
            torque = kp * (target[0] - data.qpos[pos]) - kd * data.qvel[vel]
            data.qfrc_applied[vel] = np.clip(torque, -limit, limit)
            mujoco.mj_step(model, data)
        yield data


if __name__ == "__main__":
    *_, data = drive(*load(*sys.argv[1:]), [(0.5, 0.0, 0.0)] * 500)
    print(f"Asked for 0.5 m/s, it walked {np.linalg.norm(data.qpos[:2]):.2f} m in 10 s.")
