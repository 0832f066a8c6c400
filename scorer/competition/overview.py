"""Embeds the images of a competition's overview, so that every page and bundle that shows it is self-contained."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote

MAX_IMAGE_BYTES = 5 * 2**20

_MEDIA_TYPES = {".gif": "gif", ".jpeg": "jpeg", ".jpg": "jpeg", ".png": "png", ".svg": "svg+xml", ".webp": "webp"}
# Code, which is left as it is, or the destination of an inline image or of a link reference definition.
_CODE_OR_DESTINATION = re.compile(
    r"(?s:(?P<fence>`+|~~~).*?(?P=fence))"
    r"|(?P<start>!\[[^\]]*\]\(\s*|^ {0,3}\[[^\]]+\]:\s*)(?P<destination><[^>\n]+>|[^\s)]+)",
    re.MULTILINE,
)


def embed_images(markdown: str, root: Path) -> str:
    """Return `markdown` with a data URI in place of each path of an image file under `root`."""

    def replace_destination(match: re.Match[str]) -> str:
        if not match["destination"] or not (path := _find_image(match["destination"], root.resolve())):
            return match[0]
        content = base64.b64encode(path.read_bytes()).decode()
        return f"{match['start']}data:image/{_MEDIA_TYPES[path.suffix.lower()]};base64,{content}"

    return _CODE_OR_DESTINATION.sub(replace_destination, markdown)


def _find_image(destination: str, root: Path) -> Path | None:
    try:
        path = (root / unquote(destination.strip("<>")).lstrip("/")).resolve()
        is_image = path.is_relative_to(root) and path.suffix.lower() in _MEDIA_TYPES and path.is_file()
    except OSError, ValueError:  # A URL is not always a valid path.
        return None
    return path if is_image and path.stat().st_size <= MAX_IMAGE_BYTES else None
