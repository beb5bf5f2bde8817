"""Reads the file that names the stacks and the comparisons. bench/stacks.ini is an example."""

from __future__ import annotations

import configparser
import os
import re
import shlex
from pathlib import Path

from .model import DEVICE, Column, Comparison, RunError, Selector, Stack, parse_size

KEYS = {
    "stack": {"build", "launcher", "wrapper", "environment", "largest", "never"},
    "compare": {
        *("measures", "sizes", "optional", "show", "layout"),
        *("subject", "rivals", "also", "references", "floors"),
    },
}


def _words(section: configparser.SectionProxy, key: str) -> list[str]:
    """Splits before expanding, so a variable's value is one word whatever it holds."""
    try:
        return [os.path.expandvars(word) for word in shlex.split(section.get(key, ""))]
    except ValueError as error:
        raise RunError(f"[{section.name}] {key}: {error}") from error


def _text(section: configparser.SectionProxy, key: str, default: str = "") -> str:
    return section.get(key, default).strip("\"'")


def _names(section: configparser.SectionProxy, key: str) -> list[str]:
    return _text(section, key).lower().replace(",", " ").split()


def _choice(section: configparser.SectionProxy, key: str, *accepted: str) -> str:
    """The first accepted word is the default."""
    word = _text(section, key, accepted[0]).lower()
    if word not in accepted:
        raise RunError(f"[{section.name}] {key}: '{word}' is not one of {', '.join(accepted)}")
    return word


def _sizes(section: configparser.SectionProxy, text: str) -> list[int]:
    """Takes what --sizes takes, and spaces in place of commas."""
    text = re.sub(r"\s*:\s*", ":", text)
    sizes = set()
    try:
        for word in re.sub(r"\s+(?=[A-Za-z])", "", text).replace(",", " ").split():
            first, colon, last = word.partition(":")
            size, largest = parse_size(first), parse_size(last if colon else first)
            if largest < size:
                raise ValueError(f"the range '{word}' must start with its smaller size")
            while size <= largest:
                sizes.add(size)
                size *= 2
    except ValueError as error:
        raise RunError(f"[{section.name}] sizes: {error}") from error
    return sorted(sizes)


def _selector(section: configparser.SectionProxy, word: str) -> Selector:
    series, _, sizes = word.strip().lower().partition("@")
    pattern, _, kind = series.partition(":")
    return Selector(pattern, kind, _sizes(section, sizes))


def _largest(section: configparser.SectionProxy) -> list[tuple[Selector, int]]:
    never = [(_selector(section, word), 0) for word in _names(section, "never")]
    pairs = [pair.partition("=") for pair in _text(section, "largest").split(",") if pair.strip()]
    try:
        return never + [(_selector(section, word), parse_size(size)) for word, _, size in pairs]
    except ValueError as error:
        raise RunError(
            f"[{section.name}] largest: {error}; write MEASURE=SIZE, MEASURE=SIZE"
        ) from error


def _stack(name: str, section: configparser.SectionProxy) -> Stack:
    launcher = _words(section, "launcher")
    if not any("{ranks}" in word for word in launcher):
        raise RunError(f"[{section.name}] needs a launcher such as 'mpiexec -n {{ranks}}'")
    if len(launcher) == 1:
        raise RunError(f"[{section.name}] launcher: quotes make it one word; leave them out")
    if "build" not in section:
        raise RunError(f"[{section.name}] needs 'build', the folder where make was run")
    environment = {}
    for word in _words(section, "environment"):
        variable, equals, value = word.partition("=")
        if not equals:
            raise RunError(f"[{section.name}] environment: '{word}' is not NAME=value")
        environment[variable] = value
    build = Path(os.path.expandvars(_text(section, "build"))).expanduser()
    wrapper = _words(section, "wrapper")
    return Stack(name, build.absolute(), launcher, wrapper, environment, _largest(section))


def _comparison(
    title: str, section: configparser.SectionProxy, stacks: dict[str, Stack]
) -> Comparison:
    def columns(key: str) -> list[Column]:
        found = []
        for name in _names(section, key):
            stack, _, rest = name.partition(":")
            kind, _, measure = rest.partition(":")
            if stack not in stacks:
                raise RunError(f"[{section.name}] {key}: there is no [stack {stack}]")
            found.append(Column(stack, kind or DEVICE, measure or "*"))
        return found

    subjects, floors = columns("subject"), columns("floors")
    if len(subjects) != 1 or len(floors) > 1:
        raise RunError(f"[{section.name}] needs one subject, and at most one stack for floors")
    return Comparison(
        title=title,
        measures=[_selector(section, word) for word in _names(section, "measures") or ["*"]],
        subject=subjects[0],
        rivals=columns("rivals"),
        also=columns("also"),
        references=columns("references"),
        floors=floors[0].stack if floors else "",
        difference=_choice(section, "show", "ratio", "difference") == "difference",
        layout=_choice(section, "layout", "tables", "list", "map"),
        sizes=_sizes(section, _text(section, "sizes")),
        optional=_choice(section, "optional", "no", "yes") == "yes",
    )


def read(path: Path) -> tuple[dict[str, Stack], list[Comparison]]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        parser.read_string(text, str(path))
    except (configparser.Error, UnicodeError) as error:
        raise RunError(f"{path}: {error}") from error

    sections: dict[str, list[tuple[str, configparser.SectionProxy]]] = {key: [] for key in KEYS}
    for heading in parser.sections():
        what, _, name = heading.strip().partition(" ")
        what = what.lower()
        if what not in KEYS or not name:
            raise RunError(f"{path}: [{heading}] is neither [stack NAME] nor [compare TITLE]")
        unknown = set(parser[heading]) - KEYS[what]
        if unknown:
            accepted = ", ".join(sorted(KEYS[what]))
            raise RunError(f"[{heading}] has no key '{min(unknown)}'; it takes {accepted}")
        sections[what].append((name.strip(), parser[heading]))

    stacks = {name.lower(): _stack(name.lower(), section) for name, section in sections["stack"]}
    return stacks, [_comparison(title, section, stacks) for title, section in sections["compare"]]
