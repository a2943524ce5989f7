"""Feishu's codes as retry, never or unknown."""

from typing import Any

from gateway import Never, PlatformError, Response, Retry, Unknown

BAD_TOKEN = {99991661, 99991663, 99991664, 99991665, 99991671}
BAD_CONTENT = {230001, 230025, 230099}  # the reply may still be accepted as plain text
# a new message to the chat may still work
CANNOT_REPLY = {230011, 230019, 230050, 230054, 230071, 230072, 230110, 230111, 231003}
NOT_A_PICTURE = {234006, 234011, 234039}  # the upload may still be accepted as a file
_QUOTA = 99991403
_THROTTLED = {99991400, 230020, 11232, 11233, 11247, 232096, 200810, 300120}
_NEEDS_MENDING = {99991401, 99991672}  # the address is not allowed; a permission is missing
_STILL_SENDING = {230049, 18121}
_UNREACHABLE = {230002, 230006, 230013, 230018, 230027, 230029, 230034, 230035, 230036, 230038, 230053, 230075, 232009}
_BAD_REQUEST = {9499, 10002, 10003, 10014}  # other codes below 100000 are mostly internal errors
_NO_PERMISSION = {99991672, 230027}


class NotPermitted(Never):
    """The app lacks the permission for a call that it can do without."""


def code_of(response: Response) -> Any:
    code = response.json.get("code")  # failures come with HTTP 200, 400 or 429
    return code if isinstance(code, int) else None


def failure(response: Response) -> PlatformError:
    code = code_of(response)
    reason = f"Feishu answered HTTP {response.status}, code {code}: {response.json.get('msg') or ''}"
    reason = reason[:400].removesuffix(": ")
    if code == _QUOTA:
        return Never(f"the tenant's API calls for this month are spent; {reason}", unreachable=True)
    if code in _STILL_SENDING:
        return Unknown(reason)
    needs_mending = code in BAD_TOKEN | _NEEDS_MENDING or response.status == 401
    if code in _THROTTLED or needs_mending or response.status == 429:
        return Retry(reason, after=response.seconds("x-ogw-ratelimit-reset"), needs_mending=needs_mending)
    if code and response.status < 500 and (code > 100_000 or code in _BAD_REQUEST):
        return Never(reason, unreachable=code in _UNREACHABLE)
    # A 403 or 404 without a code comes from a proxy, not from Feishu.
    return Retry(reason) if code is None and response.status in (403, 404) else Unknown(reason)


def checked_optional(response: Response) -> dict[str, Any]:
    if code_of(response) in _NO_PERMISSION:
        raise NotPermitted(str(failure(response)))
    return checked(response)


def checked(response: Response) -> dict[str, Any]:
    if code_of(response) != 0:
        raise failure(response)
    return response.json
