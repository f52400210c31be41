"""Overrides as people write them: YAML, JSON, and PATH=VALUE on the command line."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from gaitway.config.values import Typed
from gaitway.errors import InputError

MOST_BYTES = 256 * 1024
MOST_VALUES = 100_000
MOST_DEPTH = 32


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a YAML 1.2 or JSON file."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise ValueError(f"a config may be at most {MOST_BYTES // 1024} KiB")
        if path.suffix.lower() == ".json":
            data = json.loads(content, object_pairs_hook=_without_duplicates)
        else:
            data = _yaml().load(content)
        _check_size(data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MOST_DEPTH} deep") from None
    except (ValueError, TypeError, YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict | None):
        raise InputError(f"{path}: expected settings as `name: value`, not {repr(data)[:80]}")
    return data or {}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Typed]:
    """Overrides from `PATH=VALUE` arguments. A value is YAML, or text where a setting takes it."""
    overrides: dict[str, Typed] = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals or not path:
            raise InputError(f'"{assignment}" is not of the form PATH=VALUE')
        try:
            # On a command line, " #" is part of the text and not a comment.
            parsed = text if " #" in text or not text.strip() else _yaml().load(text)
            _check_size(parsed)
        except (ValueError, TypeError, YAMLError, RecursionError):
            parsed = text
        if path in overrides and overrides[path].parsed != parsed:
            raise InputError(f"{path}: is given twice, as {overrides[path].text} and as {text}")
        overrides[path] = Typed(parsed, text)
    return overrides


def dump_yaml(data: dict[str, Any]) -> str:
    """`data` as text that `read_config` reads back, in the same order."""
    yaml, text = _yaml(), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = False, 2**16
    yaml.Representer = _ListsOnOneLine
    yaml.dump(data, text)
    return text.getvalue()


class _ListsOnOneLine(SafeRepresenter):
    def represent_sequence(self, tag: Any, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MOST_DEPTH
    return yaml


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'found duplicate key "{key}"')
        found[key] = value
    return found


def _check_size(data: Any) -> None:
    """Aliases let a small file describe a huge or endless tree."""
    pending, count = [(data, 0)], 0
    while pending:
        value, depth = pending.pop()
        if depth > MOST_DEPTH:
            raise ValueError(f"nested more than {MOST_DEPTH} deep")
        if isinstance(value, dict | list):
            count += len(value)
            if count > MOST_VALUES:
                raise ValueError(f"a config may hold at most {MOST_VALUES:,} values")
            items = value.values() if isinstance(value, dict) else value
            pending += [(item, depth + 1) for item in items]
