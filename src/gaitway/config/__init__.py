"""Terms, and the one dotted-path rule that changes any setting."""

from gaitway.config.agent import Agent
from gaitway.config.files import dump_yaml, parse_assignments, read_config
from gaitway.config.names import Patterns, PerName, match, per_name, suggest
from gaitway.config.overrides import apply, describe, flatten, validate
from gaitway.config.term import Term, at, find_function

__all__ = [
    "Agent",
    "Patterns",
    "PerName",
    "Term",
    "apply",
    "at",
    "describe",
    "dump_yaml",
    "find_function",
    "flatten",
    "match",
    "parse_assignments",
    "per_name",
    "read_config",
    "suggest",
    "validate",
]
