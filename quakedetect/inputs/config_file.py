"""Reading settings from a YAML file, and explaining what is wrong with them."""

import difflib
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from quakedetect.config import CatalogSettings, Section, Settings, VelocityLayer
from quakedetect.errors import InputError


def load_settings(path: Path | None, overrides: dict[str, Any] | None = None) -> Settings:
    """The settings that `read_config` finds, with defaults for the rest."""
    return settings_from(read_config(path, overrides))


def read_config(path: Path | None, overrides: dict[str, Any] | None = None) -> dict[str, Any]:
    """The settings that a YAML file gives, if any, by section and checked.

    `overrides` maps 'section.key' to a value that wins over the file. The name of a velocity model file
    gives way to its layers.
    """
    tree = _read_yaml(path) if path else {}
    catalog = tree.get("catalog")
    if path and isinstance(catalog, dict) and isinstance(name := catalog.get("velocity"), str):
        catalog["velocity"] = msgspec.to_builtins(layers_in(path.parent / os.path.expanduser(name)))
    for setting, value in (overrides or {}).items():
        section, key = setting.split(".")
        if isinstance(tree.setdefault(section, {}), dict):
            tree[section][key] = value
    settings_from(tree, name=str(path or "settings"))
    return tree


def settings_from(tree: Mapping[str, Any], base: Settings | None = None, name: str = "settings") -> Settings:
    """The settings in `tree`, with those of `base`, or else the defaults, for the keys that it lacks."""
    if base:
        tree = {section: keys | tree.get(section, {}) for section, keys in msgspec.to_builtins(base).items()}
    try:
        return msgspec.convert(tree, Settings, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{name}: {_explain(str(error))}") from None


def layers_in(path: Path) -> tuple[VelocityLayer, ...]:
    """The layers of a velocity model file, checked like those that a config file lists."""
    from quakedetect.inputs.velocity_files import read_velocity_model

    layers = msgspec.to_builtins(read_velocity_model(path))
    try:
        return msgspec.convert({"velocity": layers}, CatalogSettings).velocity or ()
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        if at := re.search(r"\[(\d+)\]\.(\w+)", place):
            layer = layers[int(at[1])]
            problem = f"{at[2]} is {layer[at[2]]:g} in the layer from {layer['top_km']:g} km ({problem})"
        raise InputError(f"{path}: {problem}; correct the model, which is in km and km/s") from None


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    from quakedetect.inputs.text import read_text

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            seen = set()
            for key, _ in node.value:
                # PyYAML would silently keep only the last of two sections with one name.
                if key.value in seen:
                    raise InputError(f"{path}: {key.value} is given twice; keep one")
                seen.add(key.value)
                if not key.tag.endswith(":merge"):
                    key.tag = self.DEFAULT_SCALAR_TAG  # keys are names, even such as 3 and no
            return super().construct_mapping(node, deep)

        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            try:
                value = super().construct_object(node, deep)
                if isinstance(value, float) and not math.isfinite(value):
                    raise ValueError("not a finite number")
            except ValueError, LookupError, AttributeError, ArithmeticError:
                line = node.start_mark.line + 1
                raise InputError(f"{path}, line {line}: cannot read {node.value!r:.60}; correct it") from None
            return value

    try:
        tree = yaml.load(read_text(path), Loader) or {}
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace(' in "<unicode string>",', " at").split())
        raise InputError(f"{path} is not valid YAML; correct it: {problem}") from None
    except RecursionError, TypeError, ValueError, OverflowError:
        raise InputError(
            f"{path} is not valid YAML for settings; write it like configs/default.yaml"
        ) from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold sections such as 'scan:'; see configs/default.yaml")
    return {name: section for name, section in tree.items() if section is not None}


def _explain(message: str) -> str:
    problem, _, place = message.partition(" - at ")
    place = place.strip("`$.")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem)
    if not unknown:
        return f"{place}: {problem}" + ("" if ";" in problem else "; see configs/default.yaml")
    names = [name for section in Section.__subclasses__() for name in section.__struct_fields__]
    close = [name for name in difflib.get_close_matches(unknown[1], names, 1) if name != unknown[1]]
    remedy = f"did you mean {close[0]}?" if close else "configs/default.yaml lists the settings"
    return f"unknown setting {'.'.join(filter(None, [place, unknown[1]]))}; {remedy}"
