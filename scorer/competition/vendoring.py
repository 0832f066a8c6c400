"""Copies the scorer to where it runs without being installed: a competition's repository, or Codabench."""

import re
from importlib.metadata import version
from pathlib import Path

import jinja2

from scorer.version import __version__

VENDOR_DIRECTORY = ".github/toolkit"
PYTHON_VERSION = "3.15"
# What the workflows, the hooks and a participant's `submit` import. tests/scorer/competition/test_github.py checks it.
VENDORED_REQUIREMENTS = (
    "click",
    "filelock",
    "jinja2",
    "jsonlines",
    "markdown-it-py",
    "msgspec",
    "numpy",
    "openpyxl",
    "pyarrow",
    "pynacl",
    "tzdata",
    "urllib3",
)

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_EXCLUDED_DIRECTORIES = ("data/sample/", "server/static/", "server/templates/")
_EXCLUDED_SUFFIXES = (".pyc", ".typed", ".png")

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    # GitHub's own expressions use double braces.
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def read_package_files() -> dict[str, bytes]:
    """Return the package's code and templates, by their paths relative to its parent directory."""
    files = {}
    for path in sorted(filter(Path.is_file, _PACKAGE_DIRECTORY.rglob("*"))):
        name = path.relative_to(_PACKAGE_DIRECTORY).as_posix()
        if not (name.startswith(_EXCLUDED_DIRECTORIES) or name.endswith(_EXCLUDED_SUFFIXES) or path.name[0] == "."):
            files[f"{_PACKAGE_DIRECTORY.name}/{name}"] = path.read_bytes()
    return files


def pin_requirements(*names: str) -> list[str]:
    """Return a requirement for the installed version of each package."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in names]


def render_workflows(toolkit: str, install: str, *, python: str, entries_only: bool = False) -> dict[str, str]:
    """Return the workflows by path, for a scorer in the directory `toolkit` that needs `pip install <install>`."""
    context = {"toolkit": toolkit, "install": install, "python": python, "submissions_only": entries_only}
    names = ("review.yml", "leaderboard.yml")
    return {f".github/workflows/{name}": TEMPLATES.get_template(name).render(context) for name in names}


def build_github_files() -> dict[str, bytes]:
    """Return the workflows, the hooks and their copy of the scorer, by path. The copy fixes the scoring code."""
    requirements = pin_requirements(*VENDORED_REQUIREMENTS)
    hooks = TEMPLATES.get_template("pre-commit.yml").render(python=PYTHON_VERSION, requirements=requirements)
    header = f"# The scorer in this directory needs Python {PYTHON_VERSION} or later."
    settings = {
        ".pre-commit-config.yaml": hooks,
        **render_workflows(VENDOR_DIRECTORY, f"-r {VENDOR_DIRECTORY}/requirements.txt", python=PYTHON_VERSION),
        f"{VENDOR_DIRECTORY}/requirements.txt": "\n".join([header, *requirements]) + "\n",
    }
    package = {f"{VENDOR_DIRECTORY}/{name}": content for name, content in read_package_files().items()}
    return {name: text.encode() for name, text in settings.items()} | package


def list_vendoring_warnings(root: Path) -> list[str]:
    """Return a warning if the copy of the scorer under `root` is older than this one, by major and minor version."""
    package = root / VENDOR_DIRECTORY / _PACKAGE_DIRECTORY.name
    if not package.is_dir():
        return []
    # The copy is read as text, since importing it would run the repository's code.
    source = "".join(path.read_text(errors="replace") for path in package.glob("version.py"))
    match = re.search(r'__version__ = "(\d+\.\d+[^"]*)"', source)
    if match and _parse_release(match[1]) >= _parse_release(__version__):
        return []
    return [
        f"the workflows run scorer {match[1] if match else 'of an unknown version'} from {VENDOR_DIRECTORY}, which "
        f"cannot read everything that version {__version__} records; replace it with `scorer init --upgrade`"
    ]


def _parse_release(version_text: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version_text)[:2]]
