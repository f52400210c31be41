"""skrl's IPPO and MAPPO behind `Trainer`. Their policy is all the agents', side by side."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from gaitway.env import MultiAgentEnv
from gaitway.env.per_agent import ByAgent
from gaitway.errors import InputError
from gaitway.rl.layout import ActionLayout
from gaitway.rl.policy import Policy
from gaitway.rl.skrl.adapter import SkrlMultiAgentWrapper
from gaitway.rl.skrl.exact import ExactIPPO, ExactMAPPO
from gaitway.rl.skrl.trainer import SkrlOnPolicy


class _Continuing(SkrlMultiAgentWrapper):
    """It never resets the env, which would lose the episodes of a resumed run."""

    def __init__(
        self, env: MultiAgentEnv, device: torch.device, stepped: Callable[[Tensor], None]
    ) -> None:
        super().__init__(env, device)
        self._stepped = stepped

    def reset(self) -> tuple[ByAgent, dict[str, Any]]:
        return self._by_agent(self.joint.show(self.link.observations())), {}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        step, first = super().step(actions), self.possible_agents[0]
        self._stepped(step[2][first] | step[3][first])
        return step


class _SideBySide(nn.Module):
    """Each of `actors` takes its own columns, and sees no others."""

    def __init__(self, actors: list[nn.Module], widths: list[int]) -> None:
        super().__init__()
        self.actors, self.widths = nn.ModuleList(actors), widths

    def forward(self, seen: Tensor) -> Tensor:
        pairs = zip(self.actors, seen.split(self.widths, 1), strict=True)
        return torch.cat([actor(own) for actor, own in pairs], 1)


class _SkrlAgents(SkrlOnPolicy):
    env: MultiAgentEnv
    kind: ClassVar[type]
    sees_state: ClassVar[bool]
    """Whether critics take the global state, and not their agent's observation."""

    def build_learner(self) -> None:
        if self.agent.symmetry and self.env.symmetry():
            raise InputError("agent.symmetry: a mirror may swap agents. Set agent.symmetry=false")
        self.adapter: Any = _Continuing(self.env, self.device, self.stepped)
        self.learner = learner = self.make_agent({"device": self.device})
        learner.init()
        learner.enable_training_mode(True)
        self.saved, agents = {}, self.env.possible_agents
        for index, agent in enumerate(agents):
            parts = learner.checkpoint_modules[agent] | {"scheduler": learner.schedulers[agent]}
            for name, part in parts.items():
                setattr(self, f"part_{index}_{name}", part)
                self.saved[f"{agent}.{name}"] = f"part_{index}_{name}"
        self.tags = {f"{k} ({a})": f"{tag}/{a}" for k, tag in self.tags.items() for a in agents}

    def make_agent(self, where: dict[str, Any]) -> Any:
        adapter, agents = self.adapter, self.env.possible_agents
        seen = adapter.observation_spaces
        given = {agent: ActionLayout(x).space for agent, x in adapter.action_spaces.items()}
        state = adapter.state_space(agents[0]) if self.sees_state else None
        cfg = self.configuration(
            self.translated(), observation=seen[agents[0]], state=state, value=1
        )
        key = "observation_preprocessor_kwargs"
        cfg[key] = {agent: cfg[key] | {"size": seen[agent]} for agent in agents}
        shared = where | {"state_space": state}
        return self.kind(
            possible_agents=agents,
            models={
                agent: self.make_models(
                    shared | {"observation_space": seen[agent], "action_space": given[agent]}
                )
                for agent in agents
            },
            memories={agent: self.make_memory() for agent in agents},
            observation_spaces=seen,
            state_spaces=dict.fromkeys(agents, state),
            action_spaces=given,
            cfg=cfg,
            **where,
        )

    def learn(self) -> dict[str, float]:
        """Each agent's figures, and under the usual names their means."""
        figures, agents = super().learn(), self.env.possible_agents
        for agent, optimizer in self.learner.optimizers.items():
            figures[f"policy/learning_rate/{agent}"] = optimizer.param_groups[0]["lr"]
        for tag in *SkrlOnPolicy.tags.values(), "policy/learning_rate":
            figures[tag] = float(np.mean([figures[f"{tag}/{agent}"] for agent in agents]))
        return figures

    def policy(self) -> Policy:
        parts = self.learner.checkpoint_modules
        actors = [self.actor(parts[agent]) for agent in self.env.possible_agents]
        return Policy(self.frame, _SideBySide(actors, self.env.observation_layout.widths))


class SkrlIPPO(_SkrlAgents):
    kind, sees_state = ExactIPPO, False


class SkrlMAPPO(_SkrlAgents):
    kind, sees_state = ExactMAPPO, True
