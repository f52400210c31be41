"""skrl's agents with exact time-outs. They work behind skrl's own Isaac Lab wrapper too."""

from typing import Any

from skrl.agents.torch import Agent
from skrl.agents.torch.ppo import PPO
from skrl.agents.torch.sac import SAC
from skrl.utils.runner.torch import Runner

from gaitway.errors import InputError
from gaitway.rl.skrl.adapter import flat


class _Exact(Agent):
    def record_transition(self, *, infos: dict[str, Any], **transition: Any) -> None:
        """Record what each row showed before any reset as what came next."""
        if "final_observations" in infos:
            observations, states = infos["final_observations"], infos["final_states"]
        else:
            final = infos["final_obs"]
            observations = flat(final["policy"])
            states = flat(final["critic"]) if "critic" in final else None
        transition |= {"next_observations": observations, "next_states": states}
        transition["rewards"] = transition["rewards"].clone()  # skrl adds to it
        super().record_transition(infos=infos, **transition)


class ExactPPO(_Exact, PPO):
    """Bootstraps a time-out from its final observation, whatever `time_limit_bootstrap` says."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cfg.time_limit_bootstrap = True


class ExactSAC(_Exact, SAC):
    """Stores an ended episode's final observation as the next one."""


class ExactRunner(Runner):
    """skrl's `Runner`, which builds `ExactPPO` and `ExactSAC`, and refuses other agents."""

    def _component(self, name: str) -> Any:
        component = super()._component(name)
        if not (isinstance(component, type) and issubclass(component, Agent)):
            return component
        if component not in (PPO, SAC):
            raise InputError(f"agent.class: only PPO and SAC have exact time-outs, and not {name}")
        return ExactPPO if component is PPO else ExactSAC
