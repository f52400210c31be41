"""From a config file's values to the arguments of a Stable-Baselines3 algorithm."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import ConstantSchedule, LinearSchedule
from torch import nn

from gaitway.config import at
from gaitway.errors import InputError

_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")
_LONGEST_TEXT = 10_000


def _classes(module: Any, base: type, *prefixes: str) -> dict[str, type]:
    found = {k: v for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, base)}
    return {f"{prefix}.{name}": kind for name, kind in found.items() for prefix in prefixes}


_LAYERS = _classes(nn, nn.Module, "nn", "torch.nn", "th.nn")
_CLASSES = _LAYERS | _classes(
    torch.optim, torch.optim.Optimizer, "optim", "torch.optim", "th.optim"
)
_CLASSES["RMSpropTFLike"] = RMSpropTFLike


def process_sb3_cfg(cfg: Mapping[str, Any], num_envs: int) -> dict[str, Any]:
    """A copy of `cfg` with schedules, classes and `batch_size` in place of their descriptions.

    "lin_3e-4" falls from that to zero. `policy_kwargs` is a mapping, or text such as
    "dict(activation_fn=nn.ELU, net_arch=[64, 64])", which is parsed and never run.
    """
    processed = {}
    for key, value in cfg.items():
        with at(key):
            if key in _SCHEDULES:
                value = _schedule(value, can_be_off=key == "clip_range_vf")
            elif key.endswith("_kwargs") and isinstance(value, str):
                value = _parsed(value)
            processed[key] = _with_classes(value, key)
    if "n_minibatches" in processed:
        count, samples = processed.pop("n_minibatches"), processed.get("n_steps", 2048) * num_envs
        if not isinstance(count, int) or not 0 < count <= samples:
            raise InputError(f"n_minibatches: must be from 1 to {samples} samples, not {count!r}")
        if processed.setdefault("batch_size", samples // count) != samples // count:
            raise InputError(
                f"n_minibatches: makes batch_size {samples // count}, not {cfg['batch_size']}"
            )
    return processed


def _schedule(value: Any, can_be_off: bool) -> Any:
    if callable(value) or (value is None and can_be_off):
        return value
    kind, _, number = str(value).rpartition("_")
    try:
        start = float(number)
    except ValueError:
        start = math.nan
    if can_be_off and start < 0 and not kind:  # as the RL Zoo writes it
        return None
    if kind not in ("", "const", "lin") or not 0 <= start < math.inf:
        raise InputError(f'expected a number from 0, or "lin_" and one, not {value!r}')
    return LinearSchedule(start, 0.0, 1.0) if kind == "lin" else ConstantSchedule(start)


def _with_classes(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        converted = {}
        for name, item in value.items():
            with at(str(name)):
                converted[name] = _with_classes(item, name)
        return converted
    if isinstance(value, str) and key == "activation_fn":
        by_short_name = {kind.__name__.lower(): kind for kind in _LAYERS.values()}
        return by_short_name.get(value.lower()) or _named(value)
    if isinstance(value, str) and (key == "optimizer_class" or value.startswith("nn.")):
        return _named(value)
    return value


def _named(name: str) -> type:
    if name not in _CLASSES:
        raise InputError(f"{name} is not a layer or an optimiser, such as nn.ELU or th.optim.Adam")
    return _CLASSES[name]


def _parsed(text: str) -> dict[str, Any]:
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"is longer than {_LONGEST_TEXT:,} characters")
    try:
        value = _value_of(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot be read as dict(name=value, ...): {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"expected dict(name=value, ...), not {text!r}")
    return value


def _value_of(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(word.arg for word in keywords):
            return {word.arg: _value_of(word.value) for word in keywords}
        case ast.Dict(keys, values):
            return {_value_of(k): _value_of(v) for k, v in zip(keys, values, strict=True)}
        case ast.List(items):
            return [_value_of(item) for item in items]
        case ast.Tuple(items):
            return tuple(_value_of(item) for item in items)
        case ast.Name() | ast.Attribute():
            return _named(ast.unparse(node))
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return ast.literal_eval(node)
    found = ast.unparse(node) if node else "**"
    raise InputError(
        f"{found} is code. Only numbers, text, lists, dicts and torch's classes are read"
    )
