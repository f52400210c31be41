"""Terms, and the one dotted-path rule that changes any setting."""

from gaitway.config.agent import Agent, Grpo, Sac
from gaitway.config.files import dump_yaml, parse_assignments, read_config
from gaitway.config.names import Patterns, PerName, hashable, match, per_name, suggest
from gaitway.config.overrides import apply, describe, flatten, validate
from gaitway.config.term import Term, at, check_call, find_function

__all__ = [
    "Agent",
    "Grpo",
    "Patterns",
    "PerName",
    "Sac",
    "Term",
    "apply",
    "at",
    "check_call",
    "describe",
    "dump_yaml",
    "find_function",
    "flatten",
    "hashable",
    "match",
    "parse_assignments",
    "per_name",
    "read_config",
    "suggest",
    "validate",
]
