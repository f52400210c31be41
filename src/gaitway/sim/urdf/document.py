"""A URDF's XML, and the values in it. Every refusal names the line and the element."""

import math
import re
import shlex
from pathlib import Path
from typing import TypeAlias

import numpy as np
from lxml import etree

from gaitway.errors import InputError

Element: TypeAlias = etree._Element

# Strictly these are not XML, but ROS reads them, so they are common.
_TOLERATED = {"ERR_RESERVED_XML_NAME", "ERR_HYPHEN_IN_COMMENT"}


def read_urdf(file: Path) -> Element | None:
    """The `<robot>` of a URDF, or None for MJCF, whatever the file is called.

    The parser itself refuses runaway entities and nesting, and opens no other file.
    """
    parser = etree.XMLParser(recover=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(file.read_bytes() or b" ", parser)
    except etree.XMLSyntaxError:  # nothing could be recovered, and the log below says why
        root = None
    for element in () if root is None else root.iter(etree.Element):
        namespace, _, tag = element.tag.rpartition("}")
        if tag.startswith("xacro:") or (element.prefix and "xacro" in namespace):
            raise _is_xacro(file, element)
        if namespace and not element.prefix:
            element.tag = tag
    if root is not None and root.tag == "mujoco":
        return None
    for error in parser.error_log.filter_from_errors():
        if error.domain_name != "NAMESPACE" and error.type_name not in _TOLERATED:
            # The end of a message on a limit tells programmers how to lift it.
            cause = re.split(r", (?:see|use|try) (?:xml|XML_)", error.message.strip())[0]
            raise InputError(f"{file}, line {error.line}: cannot be read as XML: {cause}")
    if root is None or root.tag != "robot":
        raise InputError(f"{file} has neither a URDF's <robot> at its root, nor MJCF's <mujoco>")
    if unexpanded := root.xpath("(link | joint)/descendant-or-self::*[@*[contains(., '${')]]"):
        raise _is_xacro(file, unexpanded[0])
    return root


def _is_xacro(file: Path, element: Element) -> InputError:
    plain = file.with_suffix("") if file.suffix.lower() == ".xacro" else file
    plain = plain.with_name(plain.name.removesuffix(".urdf") + ".urdf")
    plain = plain.with_suffix(".expanded.urdf") if plain.exists() else plain
    return InputError(
        f"{file} is a xacro template (line {element.sourceline}), and expanding one runs the code "
        "in it. Do that with ROS sourced, or after `pip install xacro`, and give the result: "
        + shlex.join(["xacro", str(file), "-o", str(plain)])
    )


def place(element: Element) -> str:
    """Its line, and the link or joint that it is in."""
    owner = [element, *element.iterancestors()][-2:][0]
    return f"line {element.sourceline}, {owner.tag} {owner.get('name', '')}".rstrip()


def refusal(element: Element, cause: str) -> InputError:
    return InputError(f"{place(element)}: {cause}")


def child(element: Element, tag: str) -> Element:
    found = element.find(tag)
    if found is None:
        raise refusal(element, f"<{element.tag}> has no <{tag}>")
    return found


def text(element: Element, attribute: str) -> str:
    if value := element.get(attribute, "").strip():
        return value
    raise refusal(element, f"<{element.tag}> has no {attribute}")


def numbers(element: Element | None, attribute: str, count: int, default: str = "") -> np.ndarray:
    """Finite numbers. Without a `default`, the attribute must be there."""
    if element is None or (default and not element.get(attribute, "").strip()):
        return np.array(default.split(), float)
    given = text(element, attribute)
    try:
        values = [float(word) for word in given.split()]
    except ValueError:
        values = []
    if len(values) != count or not all(map(math.isfinite, values)):
        wanted = "a number" if count == 1 else f"{count} numbers with spaces between them"
        raise refusal(element, f'<{element.tag} {attribute}="{given}"> must be {wanted}')
    return np.array(values)


def number(element: Element | None, attribute: str, default: str = "") -> float:
    return float(numbers(element, attribute, 1, default)[0])
