"""Write docs/reference from the code's own help, docstrings and declarations.

Run it with `make reference`. A test fails when the pages differ from what this would write.
"""

import inspect
import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import MISSING, fields
from pathlib import Path
from types import ModuleType

import click
import msgspec

import baselines
import scorer
from baselines.cli import main as baselines_command
from baselines.core.settings import describe_setting_type, get_setting_description, to_json_value
from baselines.model.presets import get_detector_class, load_presets
from scorer.cli import main as scorer_command
from scorer.competition.config import CompetitionConfig, Phase
from scorer.tracks.custom import CustomTrackConfig

OUTPUT_DIRECTORY = Path(__file__).with_name("reference")
NOTICE = "<!-- `make reference` writes this page from the code. Change the code, not the page. -->"
HELP_WIDTH = 110
HELP_OPTIONS = ["-h", "--help"]
RULE_TABLES = {"The top of the file": CompetitionConfig, "`[[phase]]`": Phase, "`[track.NAME]`": CustomTrackConfig}


def render_page(title: str, introduction: str, sections: list[str]) -> str:
    return "\n\n".join([f"# {title}", NOTICE, textwrap.fill(introduction, 120), *sections]) + "\n"


def render_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def render_commands_page() -> str:
    introduction = (
        "This is the help of every command. The exit status is 0 when a command has done its work, 1 for bad input "
        "and 2 for bad usage. Results go to standard output, and progress and messages go to standard error."
    )
    sections = [
        *iter_command_sections("scorer", scorer_command),
        *iter_command_sections("baselines", baselines_command),
    ]
    return render_page("Commands", introduction, sections)


def iter_command_sections(name: str, command: click.Command, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, info_name=name, terminal_width=HELP_WIDTH, help_option_names=HELP_OPTIONS)
    level = "###" if parent else "##"
    yield f"{level} {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for subcommand_name, subcommand in command.commands.items():
            if not subcommand.hidden:
                yield from iter_command_sections(subcommand_name, subcommand, context)


def render_python_page() -> str:
    introduction = "These are all the names that the two packages export. Other names may change without notice."
    return render_page("Python calls", introduction, [*iter_export_sections(scorer), *iter_export_sections(baselines)])


def iter_export_sections(package: ModuleType) -> Iterator[str]:
    for name in package.__all__:
        exported = getattr(package, name)
        if not callable(exported):
            continue
        yield render_docstring("##", f"{package.__name__}.{name}", exported)
        if inspect.isclass(exported):
            for member_name, member in vars(exported).items():
                is_callable = inspect.isfunction(member) or isinstance(member, property)
                if is_callable and member.__doc__ and not member_name.startswith("_"):
                    yield render_docstring("###", f"{name}.{member_name}", member)


def render_docstring(level: str, name: str, member: object) -> str:
    signature = f"{name}({format_parameters(member)})\n\n" if inspect.isfunction(member) else ""
    return f"{level} {name}\n\n```text\n{signature}{inspect.getdoc(member)}\n```"


def format_parameters(function: object) -> str:
    """Return names and defaults only, since the docstring gives the types in words."""
    parameters = inspect.signature(function).parameters.values()
    unannotated = [
        parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"
    ]
    return str(inspect.Signature(unannotated))[1:-1]


def render_settings_page() -> str:
    introduction = (
        "A setting changes how a detector trains or predicts: pass it as `--set KEY=VALUE`. Each section is a class "
        "of detectors, which also has the settings of the classes that it inherits from. A preset may change these "
        "defaults, and `baselines list NAME` shows the values that it really uses."
    )
    presets_by_class: dict[type, list[str]] = defaultdict(list)
    for preset in load_presets().values():
        kind = get_detector_class(preset.kind)
        for ancestor in reversed(list_detector_ancestors(kind)):
            presets_by_class.setdefault(ancestor, [])
        presets_by_class[kind].append(preset.name)
    return render_page("Settings", introduction, [render_settings_section(*item) for item in presets_by_class.items()])


def list_detector_ancestors(kind: type) -> list[type]:
    return [ancestor for ancestor in kind.__mro__ if issubclass(ancestor, baselines.Detector)]


def render_settings_section(kind: type, presets: list[str]) -> str:
    parents = [parent for parent in kind.__bases__ if issubclass(parent, baselines.Detector)]
    inherited = {name for parent in parents for name in parent.get_setting_names()}
    sentences = [f"It inherits from [{parent.__name__}](#{parent.__name__.lower()})." for parent in parents]
    if removed := sorted(inherited - set(kind.get_setting_names())):
        sentences.append(f"It does not have {format_names(removed)}.")
    if presets:
        sentences.append(f"Presets: {format_names(presets)}.")
    rows = [
        [
            f"`{field.name}`",
            describe_setting_type(kind, field.name),
            format_default(field),
            get_setting_description(kind, field.name),
        ]
        for field in fields(kind)
        if field.name in kind.get_setting_names() and field.name in inspect.get_annotations(kind)
    ]
    parts = [f"## {kind.__name__}", textwrap.fill(" ".join(sentences), 120, break_on_hyphens=False)]
    if rows:
        parts.append(render_table(["Setting", "Values", "Default", "Meaning"], rows))
    return "\n\n".join(filter(None, parts))


def format_names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def format_default(field: object) -> str:
    """Return the default of a dataclass's or a Struct's field, in JSON, which is also how TOML writes these values."""
    absent = (MISSING, msgspec.NODEFAULT)
    value = field.default if field.default_factory in absent else field.default_factory()
    if value in absent:
        return "required"
    contains_tables = isinstance(value, list) and any(isinstance(item, msgspec.Struct) for item in value)
    return "none" if value is None or contains_tables else f"`{json.dumps(to_json_value(value))}`"


def render_rules_page() -> str:
    introduction = "This file holds a competition's rules. `scorer init` writes one, and the organiser edits it."
    sections = []
    for title, rules in RULE_TABLES.items():
        rows = [
            [f"`{field.encode_name}`", format_default(field), get_setting_description(rules, field.name)]
            for field in msgspec.structs.fields(rules)
        ]
        sections.append(f"## {title}\n\n{render_table(['Key', 'Default', 'Meaning'], rows)}")
    return render_page("competition.toml", introduction, sections)


def render_pages() -> dict[Path, str]:
    texts = {
        "commands": render_commands_page(),
        "python": render_python_page(),
        "settings": render_settings_page(),
        "rules": render_rules_page(),
    }
    return {OUTPUT_DIRECTORY / f"{name}.md": re.sub(r" +\n", "\n", text) for name, text in texts.items()}


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")
