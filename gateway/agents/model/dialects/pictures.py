"""Keeps pictures' bytes away from the libraries, which would hold up the event loop for 15 ms a megabyte."""

import base64
import re
import secrets

from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import BinaryContent
from pydantic_ai.models import Model


class Pictures:
    """The pictures of one request. The library gets a short mark for each, which is replaced in what it writes."""

    def __init__(self, model: Model) -> None:
        self._kinds = model.profile.get("supported_image_media_types")
        self._prefix = secrets.token_hex(14)  # no sender can write a mark, and both alphabets of base64 have its digits
        self._encoded: list[str] = []

    def mark(self, data_url: str) -> BinaryContent:
        kind, _, encoded = data_url.rpartition(";base64,")
        kind = kind.removeprefix("data:")
        if self._kinds is not None and kind not in self._kinds:
            raise UserError("the model does not take this kind of picture")
        self._encoded.append(encoded)
        return BinaryContent(base64.b64decode(f"{self._prefix}{len(self._encoded) - 1:04}"), media_type=kind)

    def filled_in(self, request: bytes) -> bytes:
        if not self._encoded:
            return request
        return re.sub(self._prefix.encode() + rb"(\d{4})", lambda mark: self._encoded[int(mark[1])].encode(), request)
