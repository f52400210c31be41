"""skrl's agents with exact time-outs. They work behind skrl's own Isaac Lab wrapper too."""

import dataclasses
from typing import Any

from skrl.agents.torch import Agent
from skrl.agents.torch.ppo import PPO
from skrl.agents.torch.sac import SAC
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper
from skrl.multi_agents.torch import MultiAgent
from skrl.multi_agents.torch.ippo import IPPO
from skrl.multi_agents.torch.mappo import MAPPO
from skrl.utils.runner.torch import Runner
from torch import Tensor

from gaitway.env.tree import tree_map
from gaitway.errors import InputError
from gaitway.rl.skrl.adapter import flat

_KEYWORDS = (
    "learning_rate_scheduler_kwargs",
    *(f"{kind}_preprocessor_kwargs" for kind in ("observation", "state", "value")),
)


class _Exact:
    def record_transition(self, *, infos: dict[str, Any], **transition: Any) -> None:
        """Record what each row showed before any reset as what came next."""
        if "final_observations" in infos:
            observations, states = infos["final_observations"], infos["final_states"]
        elif "final_state" in infos:
            agents = transition["observations"]
            observations = {agent: flat(infos[agent]["final_obs"]) for agent in agents}
            states = dict.fromkeys(agents, flat(infos["final_state"]))
        elif "final_obs" in infos:
            final = infos["final_obs"]
            observations = flat(final["policy"])
            states = flat(final["critic"]) if "critic" in final else None
        else:
            raise InputError("the env's infos have no final observations. Use SkrlVecEnvWrapper")
        transition |= {"next_observations": observations, "next_states": states}
        transition["rewards"] = tree_map(Tensor.clone, transition["rewards"])  # skrl adds to it
        super().record_transition(infos=infos, **transition)  # type: ignore[misc]


class ExactPPO(_Exact, PPO):
    """Bootstraps a time-out from its final observation, whatever `time_limit_bootstrap` says."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cfg.time_limit_bootstrap = True


class ExactSAC(_Exact, SAC):
    """Stores an ended episode's final observation as the next one."""


class _ExactAgents(_Exact, MultiAgent):
    def __init__(self, *, possible_agents: list[str], cfg: Any = None, **arguments: Any) -> None:
        given = dict(vars(cfg) if dataclasses.is_dataclass(cfg) else cfg or {})
        for name in _KEYWORDS:  # skrl takes its own default, {}, for a dict that lacks agents
            given[name] = given.get(name) or {agent: {} for agent in possible_agents}
        given["time_limit_bootstrap"] = True
        super().__init__(possible_agents=possible_agents, cfg=given, **arguments)


class ExactIPPO(_ExactAgents, IPPO):
    """Bootstraps a time-out from each agent's final observation, and from the final state."""


class ExactMAPPO(_ExactAgents, MAPPO):
    """Bootstraps a time-out from the final state, and from each agent's final observation."""


_EXACT = {PPO: ExactPPO, SAC: ExactSAC, IPPO: ExactIPPO, MAPPO: ExactMAPPO}


class ExactRunner(Runner):
    """skrl's `Runner`, which builds the exact agents, and refuses others."""

    def _component(self, name: str) -> Any:
        component = super()._component(name)
        if not (isinstance(component, type) and issubclass(component, Agent | MultiAgent)):
            return component
        if component not in _EXACT:
            raise InputError(
                f"agent.class: only PPO, SAC, IPPO and MAPPO have exact time-outs, and not {name}"
            )
        has_agents = isinstance(self._env, MultiAgentEnvWrapper)
        if has_agents and not issubclass(component, MultiAgent):
            raise InputError(
                f"agent.class: {name} trains one agent, and the env has several. "
                "Use IPPO or MAPPO, or SkrlVecEnvWrapper(env, single_agent=True)"
            )
        if issubclass(component, MultiAgent) and not has_agents:
            raise InputError(f"agent.class: {name} trains several agents, and the env has one")
        return _EXACT[component]
