"""SAC on TorchRL's collector and loss."""

from typing import Any

import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.modules import NormalParamExtractor, ProbabilisticActor, TanhNormal
from torchrl.objectives import SACLoss, SoftUpdate

from gaitway.rl.networks import layers_for, normalizer_for
from gaitway.rl.outside import under
from gaitway.rl.policy import Policy, Squash
from gaitway.rl.snapshot import InPlace
from gaitway.rl.torchrl.collecting import Collecting


class TorchRLSAC(Collecting):
    is_sac = True

    def build_modules(self) -> tuple[TensorDictModule, int]:
        agent, sac, frame, device = self.agent, self.agent.sac, self.frame, self.device
        space, width = frame.actions.space, frame.actions.width
        groups = frame.layouts
        self.normalizers: Any = nn.ModuleDict({k: normalizer_for(x) for k, x in groups.items()}).to(
            device
        )
        self.network = layers_for(frame.policy, 2 * width, agent, 0.01).to(device)
        bounds = {
            "low": torch.tensor(space.low, device=device),
            "high": torch.tensor(space.high, device=device),
        }

        def actor(*before: nn.Module) -> ProbabilisticActor:
            layers = nn.Sequential(*before, self.network, NormalParamExtractor())
            return ProbabilisticActor(
                TensorDictModule(layers, ["policy"], ["loc", "scale"]),
                in_keys=["loc", "scale"],
                distribution_class=TanhNormal,
                distribution_kwargs=bounds,
            )

        critics = [
            TensorDictModule(
                _Joined(layers_for(frame.critic, 1, agent, 0.1, more_inputs=width)),
                [frame.critic_group, "action"],
                ["state_action_value"],
            ).to(device)
            for _ in range(2)
        ]
        translated = {
            "alpha_init": sac.temperature,
            "action_spec": self.adapter.action_spec_unbatched,
        }
        self.loss = SACLoss(
            actor(), critics, **self.loss_settings(SACLoss, translated | {"loss_function": "l2"})
        )
        self.loss.make_value_estimator(gamma=agent.gamma)
        self.targets = SoftUpdate(self.loss, tau=sac.tau)
        self.optimizer = torch.optim.Adam(self.loss.parameters(), agent.learning_rate, fused=True)

        self._stored = [
            *groups,
            "action",
            *(("next", key) for key in (*groups, "reward", "terminated", "done")),
        ]
        blank = self.adapter.fake_tensordict().select(*self._stored)[0]
        self.transitions = blank.expand(max(sac.buffer_size, self.env.num_envs)).clone()
        self.replay, self.added = InPlace(self.transitions.to_dict()), 0
        parts = "qvalue_network_params", "target_qvalue_network_params"
        self.critics = InPlace({name: getattr(self.loss, name).data.to_dict() for name in parts})
        names = "network", "critics", "normalizers", "optimizer", "replay", "added"
        self.saved = {name: name for name in names} | under("loss", "log_alpha")
        return actor(self.normalizers["policy"]), 1

    def learn(self) -> dict[str, float]:
        sac, rows, losses = self.agent.sac, self.env.num_envs, None
        self.collector.reset()  # which only reads the env's present observations
        for _ in range(self.agent.horizon):
            step = next(self._batches).select(*self._stored).reshape(rows)
            self.transitions[(self.added + torch.arange(rows)) % len(self.transitions)] = step
            self.added += rows
            for group, normalizer in self.normalizers.items() if self.agent.normalize else ():
                normalizer.update(step[group])
            for _ in range(sac.updates if self.added >= sac.warmup_steps * rows else 0):
                losses = self._descend()
        figures = (
            {f"loss/{x}": losses[f"loss_{x}"].item() for x in ("actor", "qvalue")}
            if losses is not None
            else {}
        )
        return figures | {"policy/temperature": self.loss.log_alpha.exp().item()}

    def _descend(self) -> TensorDictBase:
        picked = torch.randint(min(self.added, len(self.transitions)), (self.agent.sac.batch_size,))
        batch = self.transitions[picked.to(self.device)]
        for group, normalizer in self.normalizers.items():
            for key in group, ("next", group):
                batch[key] = normalizer(batch[key])
        losses = self.loss(batch)
        self.optimizer.zero_grad()
        (losses["loss_actor"] + losses["loss_qvalue"] + losses["loss_alpha"]).backward()
        self.optimizer.step()
        self.targets.step()
        return losses

    def policy(self) -> Policy:
        layers = self.normalizers["policy"], self.network, Squash(self.frame.actions.space)
        return Policy(self.frame, nn.Sequential(*layers))


class _Joined(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, seen: Tensor, action: Tensor) -> Tensor:
        return self.network(torch.cat([seen, action], -1))
