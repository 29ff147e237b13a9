"""Copies a user's SUMO scenario into a folder, in a form that writes nothing and calls nobody.

SUMO opens whatever a config or an additional file names as an output, and takes `host:port` there
for a socket. So it is only ever given these copies. They keep their line numbers, and a broken file
stays broken, so that SUMO's own errors still point at the right place.
"""

import codecs
import gzip
import html
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import quoteattr

from orchestrator import UserError

MAX_BYTES = 200_000_000
MAX_FILES = 200
CONFIG_NAME = "scenario.sumocfg"
NOWHERE = "NUL"
"""SUMO's name for the null device, on every system."""

_READS = {
    ("include", "href"),
    ("calibrator", "file"),
    ("rerouter", "file"),
    ("variableSpeedSign", "file"),
    ("edgeData", "edgesFile"),
    ("laneData", "edgesFile"),
}
_WRITES = {"file", "output", "dest"}
_WRITING_PARAMETER = re.compile(r"(^|[.-])(file|output)$")
_SUSPECT = re.compile(r"file|File|output|dest|href|&#")
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<!DOCTYPE"""
    r"""|<(?P<tag>[^\s<>/!?]++)(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])([^\s="']++)(\s*+=\s*+)("[^"]*+"|'[^']*+')""")
_ENCODING = re.compile(r"""\A(<\?xml[^>]*?encoding\s*=\s*["'])([\w.-]+)""")


def read_xml(path: Path) -> str:
    """The text of a file that may be gzipped and in any encoding, declared as UTF-8."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if zipped else path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from error
    if len(raw) > MAX_BYTES:
        raise UserError(
            f"{path} holds over {MAX_BYTES // 10**6} MB, which is the limit for one file. "
            "Cut the scenario down to the lights that you want to control."
        )
    declared = _ENCODING.match(raw[:200].decode("latin-1"))
    encoding = (
        declared[2] if declared and not declared[2].lower().startswith("utf") else "utf-8-sig"
    )
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        text = raw.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as {encoding}: {error}. Save it as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as XML in UTF-8.")
    return _ENCODING.sub(r"\1UTF-8", text)


def named_path(name: str, folder: Path) -> Path:
    """The file that SUMO would find under this name in a file in `folder`."""
    path = folder / os.path.expanduser(os.path.expandvars(name.strip()))  # noqa: PTH111
    spellings = (str(path), str(path).replace("%20", " "), str(path).replace("\\", "/"))
    path = Path(next(filter(os.path.exists, spellings), path))
    # A run may have come from anyone, and our own copies never name a file outside it.
    for run in filter(_is_a_run, (folder.resolve(), *folder.resolve().parents)):
        if not path.resolve().is_relative_to(run):
            raise UserError(
                f"A file in the run {run} names '{name}', which is outside the run. If you trust "
                "it, move the scenario out of the run's folder and give it as env.config=FILE."
            )
    return path


def _is_a_run(folder: Path) -> bool:
    marks = (folder / "result.json", folder / "checkpoints")
    return os.path.exists(folder / "config.yaml") and any(map(os.path.exists, marks))  # noqa: PTH110


@dataclass
class Bundle:
    """A folder of copies, which name each other by relative paths."""

    folder: Path
    sources: dict[str, Path] = field(default_factory=dict)
    """The user's file behind each copy's name."""
    silenced: list[str] = field(default_factory=list)
    """The outputs that the user's files asked for."""
    _open: list[Path] = field(default_factory=list)

    def write(self, files: Mapping[str, Sequence[Path]], options: Mapping[str, str]) -> Path:
        """Copy the files of each input option, and write the config that names the copies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        named = {key: ",".join(map(self._copy, paths)) for key, paths in files.items() if paths}
        lines = [
            f"    <{key} value={quoteattr(text)}/>" for key, text in (named | dict(options)).items()
        ]
        config = self.folder / CONFIG_NAME
        config.write_text("\n".join(["<configuration>", *lines, "</configuration>\n"]), "utf-8")
        return config

    def in_users_terms(self, message: str) -> str:
        """A message of SUMO's, with the user's paths for those of the copies."""
        for name in sorted(self.sources, key=len, reverse=True):
            message = message.replace(str(self.folder / name), str(self.sources[name]))
        return message

    def _copy(self, path: Path) -> str:
        text = read_xml(path)
        if path.resolve() in self._open:
            raise UserError(f"{path} includes itself. Remove the <include> that leads back to it.")
        if len(self.sources) >= MAX_FILES:
            raise UserError(f"The scenario names over {MAX_FILES} files. Join some of them.")
        name = re.sub(r"[^\w.-]|^\.", "_", path.name.removesuffix(".gz")[-100:], flags=re.ASCII)
        while name.lower() in (CONFIG_NAME, *map(str.lower, self.sources)):
            name = f"_{name}"
        self.sources[name] = path
        self._open.append(path.resolve())
        text = _MARKUP.sub(lambda markup: self._harmless(markup, path), text)
        self._open.pop()
        (self.folder / name).write_bytes(text.encode())
        return name

    def _harmless(self, markup: re.Match[str], path: Path) -> str:
        text, tag = markup[0], (markup["tag"] or "").rpartition(":")[2]
        if text == "<!DOCTYPE":
            raise UserError(
                f"{path} has a DOCTYPE, through which SUMO could read other files or addresses. "
                "SUMO's formats need none: remove it."
            )
        if not tag or not _SUSPECT.search(text):
            return text
        values = {key: html.unescape(quoted[1:-1]) for key, _, quoted in _ATTRIBUTE.findall(text)}
        writes = _WRITES
        if tag == "param" and _WRITING_PARAMETER.search(values.get("key", "").strip()):
            writes = {"value"}

        def replace(attribute: re.Match[str]) -> str:
            key, sign, quoted = attribute.groups()
            if (tag, key) in _READS:
                name = self._copy(named_path(values[key], path.parent))
            elif key in writes and values[key] != NOWHERE:
                self.silenced.append(values[key])
                name = NOWHERE
            else:
                return attribute[0]
            return f'{key}{sign}"{name}"' + "\n" * quoted.count("\n")

        return _ATTRIBUTE.sub(replace, text)
