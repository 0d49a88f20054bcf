"""Image files that a browser is known to show. Any other is refused before a rater meets it."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from PIL import Image

from proofglass.core.errors import InputError, shown

_MEDIA_TYPES = {
    "PNG": "image/png",
    "JPEG": "image/jpeg",
    "MPO": "image/jpeg",
    "GIF": "image/gif",
    "WEBP": "image/webp",
    "BMP": "image/bmp",
}
_SVG = "{http://www.w3.org/2000/svg}"
_MEND = "Give a whole PNG, JPEG, GIF, WebP, BMP or SVG file"


@dataclass(frozen=True)
class Picture:
    path: Path
    media_type: str
    sha256: str

    @classmethod
    def checked(cls, path: Path) -> Self:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(path, "", f"it cannot be read ({error.strerror})", "Check the path") from None
        is_markup = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        media_type = _drawing(path, data) if is_markup else _bitmap(path, data)
        return cls(path, media_type, hashlib.sha256(data).hexdigest())

    def read(self) -> bytes | None:
        """Return the file's bytes, unless it has changed or gone since it was checked."""
        try:
            data = self.path.read_bytes()
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest() == self.sha256 else None


def _bitmap(path: Path, data: bytes) -> str:
    """A browser shows what there is of a file that was cut short, so the whole of it is read here."""
    try:
        with Image.open(io.BytesIO(data)) as image:
            kind = str(image.format)
            if kind == "PNG":
                image.verify()  # Its checksums say as much as decoding would, in far less time.
            elif kind in _MEDIA_TYPES:
                image.draft(None, (1, 1))
                image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(path, "", "it is damaged, too large or no image", _MEND) from None
    if kind not in _MEDIA_TYPES:
        raise InputError(path, "", f"not every browser shows {kind} images", _MEND)
    return _MEDIA_TYPES[kind]


def _drawing(path: Path, data: bytes) -> str:
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(path, "", f"it is not well-formed SVG ({error})", _MEND) from None
    if root.tag != f"{_SVG}svg":
        raise InputError(path, "", "it does not start with an svg element in SVG's namespace", _MEND)
    for element in root.iter():
        links = (
            link for name, link in element.items() if name.endswith("href") and element.tag != f"{_SVG}a"
        )
        for link in (link for link in links if not link.startswith(("#", "data:"))):
            problem = f"it draws on {shown(link)}, which a browser would leave out"
            raise InputError(path, "", problem, "Embed that, or convert the image to PNG")
    return "image/svg+xml"
