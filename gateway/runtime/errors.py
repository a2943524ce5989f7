"""Describes the exceptions that handlers raise."""

from ..support.errors import AgentError

LONGEST = 20_000  # characters of an error's text


def innermost(error: BaseException) -> BaseException:
    """Return the first real exception inside the exception groups that a task group raises."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """Describe an exception for the store, where only operators read it.

    The text may quote a message, so do not log it.
    """
    error = innermost(error)
    text = f"{type(error).__name__}: {text_of(error)}".removesuffix(": ")
    return (text + (f": {error.detail}" if isinstance(error, AgentError) and error.detail else ""))[:1200]


def text_of(error: BaseException) -> str:
    try:
        return str(error)[:LONGEST].encode(errors="replace").decode()
    except BaseException:  # its `__str__` is the handler's code too
        return ""
