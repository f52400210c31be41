"""Other simulators' envs as an `Env`. Each module imports its simulator, and is loaded on use.

A module has `wrap(env)` for an env that exists, `make(num_envs, device, seed, **settings)` for a
task by its id, and `registered(id, ...)` for what the task says of its own training.
"""
