"""RL Games 1.6: `pip install "gaitway[rl-games]"`."""

from gaitway.rl.rl_games.adapter import RlGamesGpuEnv, RlGamesVecEnvWrapper, register_rl_games_env
from gaitway.rl.rl_games.exact import use_exact_time_outs

__all__ = ["RlGamesGpuEnv", "RlGamesVecEnvWrapper", "register_rl_games_env", "use_exact_time_outs"]
