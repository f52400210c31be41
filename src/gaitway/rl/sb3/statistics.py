"""Per-term episode statistics in Stable-Baselines3's log."""

from stable_baselines3.common.callbacks import BaseCallback


class EpisodeStatisticsCallback(BaseCallback):
    """Logs each reward term, metric and ending, as a mean over the episodes since the last log."""

    def _on_step(self) -> bool:
        for row in self.locals["dones"].nonzero()[0]:
            for name, value in self.locals["infos"][row]["episode_terms"].items():
                self.logger.record_mean(name, value)
        return True
