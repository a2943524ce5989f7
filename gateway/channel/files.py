"""Files that a caller posts inside JSON."""

import base64
import binascii
from typing import Annotated

import msgspec

from ..model.content import File
from ..support.errors import Rejected


class FileBody(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    data: str  # Base64, perhaps in lines

    def take(self) -> File:
        """Decode the file, and empty `data` so that the content is not in memory twice. Raises `ValueError`."""
        encoded, self.data = self.data.encode().translate(None, b" \t\r\n"), ""
        return File(self.name, base64.b64decode(encoded, validate=True))


def decode_files(listed: object, most: int) -> list[File]:
    """The files in a JSON list of objects with a `name` and `data`, as `/send` takes them. Raises `Rejected`."""
    try:
        bodies = msgspec.convert(listed, Annotated[list[FileBody], msgspec.Meta(max_length=most)])
        return [body.take() for body in bodies]
    except (msgspec.ValidationError, binascii.Error, UnicodeError):
        reason = f"files must list at most {most} objects, each with a `name` and its `data` in Base64"
        raise Rejected(reason, 400) from None
    except ValueError as error:
        raise Rejected(str(error), 400) from None
