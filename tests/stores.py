"""Where each learner keeps its critic, its normaliser and its samples, and how it acts."""

import numpy as np
import torch
from samples import flat
from tensordict import TensorDict
from torchrl.envs import ExplorationType, set_exploration_type


def critic_of(library, trainer):
    if library == "rl_games":
        learner = trainer.learner
        return learner.central_value_net if learner.has_central_value else learner.model
    return {
        "gaitway": lambda: trainer.critic,
        "rsl_rl": lambda: trainer.alg.critic,
        "sb3": lambda: trainer.model.policy,
        "skrl": lambda: trainer.learner.value,
        "torchrl": lambda: trainer.critic,
    }[library]()


def value_targets(library, trainer):
    """Those of row 0 in the first iteration of a PPO."""
    if library == "gaitway":
        with torch.no_grad():
            return flat(trainer.collect()["returns"][:, 0])
    if library == "torchrl":
        return flat(trainer.collect()["value_target"][0])
    trainer.train(1)
    steps = trainer.agent.horizon
    return {
        "rsl_rl": lambda: flat(trainer.alg.storage.returns[:, 0]),
        "rl_games": lambda: flat(trainer.learner.dataset.values_dict["returns"][:steps]),
        "sb3": lambda: flat(trainer.model.rollout_buffer.returns[:steps]),
        "skrl": lambda: flat(trainer.learner.memory.get_tensor_by_name("returns")[:, 0]),
    }[library]()


def transitions(library, trainer):
    """Of a SAC on two envs, in row 0: each next observation, and whether it is terminal."""
    if library == "rsl_rl":
        store = trainer.alg.storage
        columns = store.next_observations["policy"], store.terminated
    elif library == "rl_games":
        columns = trainer.learner.replay_buffer.next_obses, trainer.learner.replay_buffer.dones
    elif library == "sb3":
        store = trainer.model.replay_buffer
        columns = store.next_observations, store.dones * (1 - store.timeouts)
    elif library == "skrl":
        columns = map(
            trainer.learner.memory.get_tensor_by_name, ("next_observations", "terminated")
        )
    else:
        columns = trainer.transitions["next", "policy"], trainer.transitions["next", "terminated"]
    return [flat(column)[:8:2] for column in columns]


def moments_of(library, trainer):
    """The mean, variance and count of a PPO's actor's normaliser, to be written in place."""
    if library == "sb3":
        moments = trainer.moments["policy"]
        moments.count = np.array(moments.count)
        return [torch.from_numpy(x) for x in (moments.mean, moments.var, moments.count)]
    if library == "rsl_rl":
        moments = trainer.alg.actor.obs_normalizer
        return moments._mean, moments._var, moments.count, moments._std
    module = {
        "rl_games": lambda: trainer.learner.model.running_mean_std,
        "skrl": lambda: trainer.learner.checkpoint_modules["observation_preprocessor"],
    }.get(library, lambda: trainer.actor.normalizer)()
    return list(module.buffers())


def set_rate(library, trainer, rate):
    if library == "gaitway":
        trainer.actor_optimizer.rate = rate
    elif library == "sb3":
        trainer.rate = rate
    else:
        owner = getattr(trainer, "alg", None) or getattr(trainer, "learner", trainer)
        owner.optimizer.param_groups[0]["lr"] = owner.learning_rate = owner.last_lr = rate


@torch.no_grad()
def live_action(library, trainer, seen, memory):
    """The likeliest action on the flat, mirrored `seen`, by the library's own way of acting.

    `memory` is a dict, which is emptied at the start of an episode.
    """
    rows, is_sac = len(seen), getattr(trainer, "is_sac", False)
    if library == "rsl_rl":
        actor = trainer.runner.get_inference_policy()
        if not memory:
            actor.reset()
        memory["started"] = True
        return actor(TensorDict(policy=seen, batch_size=[rows]))
    if library == "rl_games":
        learner = trainer.learner
        learner.set_eval()
        if is_sac:
            return learner.act(seen, None)
        states = memory.get("states") or learner.model.get_default_rnn_state()
        result = learner.model({"is_train": False, "obs": seen, "rnn_states": states})
        memory["states"] = result["rnn_states"]
        return result["mus"]
    if library == "sb3":
        obs = seen.numpy()
        if trainer.frame.has_critic:
            obs = {"policy": obs, "critic": np.ones((rows, trainer.frame.critic.width), np.float32)}
        return torch.tensor(
            trainer.model.predict(trainer.vec_env.normalize_obs(obs), deterministic=True)[0]
        )
    if library == "skrl":
        learner = trainer.learner
        inputs = {"observations": learner._observation_preprocessor(seen)}
        mean = learner.policy.compute(inputs)[0]
        return (
            learner.policy.likeliest(mean)
            if is_sac
            else learner.policy.act(inputs)[1]["mean_actions"]
        )
    if library == "torchrl" and is_sac:
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            return trainer.collector.policy(TensorDict(policy=seen, batch_size=[rows]))["action"]
    actor = trainer.actor
    inputs = actor.normalizer(seen)
    if actor.memory:  # through torch's own layer
        recalled, memory["state"] = actor.memory.rnn(inputs[None], memory.get("state"))
        inputs = torch.cat([inputs, recalled[0]], 1)
    return actor.network(inputs)
