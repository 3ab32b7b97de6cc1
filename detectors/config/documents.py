"""YAML, read within limits and with no Python tag evaluated."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml

from detectors.config.limits import shown
from samesight import SamesightError
from samesight.plugin import explained
from samesight.plugin.system import limits

MOST_VALUES = 50_000
"""With each alias counted as all that it stands for."""
MOST_DEPTH = 20
LONGEST_VALUE = 3000

_log = logging.getLogger("samesight")
_PYTHON = "tag:yaml.org,2002:python/"
# Base-RetinaNet.yaml has this expression under `eval`. It is known by its text, without spaces, for any sizes.
_OCTAVES = re.compile(r"\[\[x,x\*2\*\*\(1\.0/3\),x\*2\*\*\(2\.0/3\)\]forxin\[(\d{1,9}(?:,\d{1,9})*),?\]\]")
_TOO_DEEP = f"it is nested over the limit of {MOST_DEPTH} levels. Check that it is a Detectron2 config."
_TOO_MANY = f"it has over the limit of {MOST_VALUES:,} values. Check that it is a Detectron2 config."


@dataclass(frozen=True)
class Unevaluated:
    """Stands for a tagged value. It does no harm under a key that is ignored, and no other key accepts it."""

    tag: str

    def __repr__(self) -> str:
        return f"the tag {self.tag.replace(_PYTHON, '!!python/')} (never evaluated)"


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._count = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias, before = self.check_event(yaml.AliasEvent), self._count
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise SamesightError(_TOO_DEEP)
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias with no size yet is within the value that it names, and so has no end.
        self._count += self._sizes.get(node, MOST_VALUES) if is_alias else 1
        self._sizes[node] = self._count - before
        if self._count > MOST_VALUES:
            raise SamesightError(_TOO_MANY)
        if isinstance(node, yaml.ScalarNode) and len(node.value) > LONGEST_VALUE:
            raise SamesightError(
                f"line {node.start_mark.line + 1} has a value over the limit of {LONGEST_VALUE:,} characters. "
                "Shorten it."
            )
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _warn_of_repeats(node)
        return node


def _warn_of_repeats(node: yaml.MappingNode) -> None:
    counts = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
    for name in (name for name, count in counts.items() if count > 1):
        _log.warning("The config gives %s more than once. As in Detectron2, only the last counts.", name)


def _tagged(loader: _Loader, node: yaml.Node) -> Any:
    """`yaml.dump(cfg)` writes tuples and sections with tags, around plain data."""
    if node.tag == f"{_PYTHON}tuple" and isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)
    if node.tag.startswith(_PYTHON) and node.tag.endswith(".CfgNode") and isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True).get("dictitems", {})
    if node.tag == f"{_PYTHON}object/apply:eval" and isinstance(node, yaml.SequenceNode):
        text = "".join(item.value if isinstance(item, yaml.ScalarNode) else "?" for item in node.value)
        if found := _OCTAVES.fullmatch("".join(text.split())):
            return in_thirds_of_octaves(map(int, found[1].split(",")))
    return Unevaluated(node.tag)


def in_thirds_of_octaves(sizes: Iterable[int]) -> tuple[tuple[float, ...], ...]:
    """RetinaNet's anchor sizes on each level."""
    return tuple(tuple(size * 2 ** (step / 3) for step in range(3)) for size in sizes)


_Loader.add_multi_constructor("", lambda loader, suffix, node: _tagged(loader, node))


def parse(text: str) -> dict[str, Any]:
    """A document's values under their dotted keys."""
    if limits.opens_too_deep(text):
        raise SamesightError(_TOO_DEEP)
    with explained("it is not valid YAML", "Correct the file."):
        if len(text) > MOST_VALUES:
            _count_quickly(text)
        document = yaml.load(text, _Loader)
    if not isinstance(document, Mapping):
        found = "is empty" if document is None else f"holds {shown(document)}"
        raise SamesightError(f"it {found}. A Detectron2 config has sections such as MODEL and INPUT.")
    return flattened(document)


def _count_quickly(text: str) -> None:
    """The loader takes seconds to reach the limit. libyaml's parser is quicker, and leaves faults for it to name."""
    with suppress(yaml.YAMLError):
        events = islice(yaml.parse(text, yaml.CBaseLoader), 2 * MOST_VALUES + 3)
        if sum(isinstance(event, yaml.NodeEvent) for event in events) > MOST_VALUES:
            raise SamesightError(_TOO_MANY)


def flattened(sections: Mapping[Any, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    pending = [(str(key), value) for key, value in reversed(list(sections.items()))]
    for _ in range(MOST_VALUES + 1):
        if not pending:
            return settings
        key, value = pending.pop()
        if key.count(".") >= MOST_DEPTH:
            raise SamesightError(_TOO_DEEP)
        if isinstance(value, Mapping):
            pending += [(f"{key}.{name}", inner) for name, inner in reversed(list(value.items()))]
        else:
            # A config made in Python can hold NumPy's arrays, such as anchors from clustering.
            settings[key] = value.tolist() if hasattr(value, "tolist") else value
    raise SamesightError(_TOO_MANY)


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        place = document
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return document
