"""A chat-bot gateway that runs each message at most once. Everything public is named here, or in `gateway.testing`."""

from .adapter import SHAPE_ERRORS, Adapter, Delivery, same_secret
from .admin import admin_app
from .app import Gateway
from .client import Response, Token
from .config.fields import Account, Duration, Origin, Secret, Senders, Word
from .dispatch.once import action_token
from .dispatch.run import Run, current_run
from .dispatch.runner import Handler
from .errors import (
    AttachmentError,
    ConfigError,
    Never,
    NotDone,
    NotStarted,
    PlatformError,
    Rejected,
    ResultError,
    Retry,
    StoreUnavailable,
    Unknown,
)
from .host import Host, Progress, SentReply
from .jsonio import read_json
from .key import Key
from .markdown import Markdown
from .message import Attachment, Message, Receipt, Reply
from .middleware import Dedupe, Outcome
from .webhook import PAGE_HEADERS, problem

__all__ = [
    "PAGE_HEADERS",
    "SHAPE_ERRORS",
    "Account",
    "Adapter",
    "Attachment",
    "AttachmentError",
    "ConfigError",
    "Dedupe",
    "Delivery",
    "Duration",
    "Gateway",
    "Handler",
    "Host",
    "Key",
    "Markdown",
    "Message",
    "Never",
    "NotDone",
    "NotStarted",
    "Origin",
    "Outcome",
    "PlatformError",
    "Progress",
    "Receipt",
    "Rejected",
    "Reply",
    "Response",
    "ResultError",
    "Retry",
    "Run",
    "Secret",
    "Senders",
    "SentReply",
    "StoreUnavailable",
    "Token",
    "Unknown",
    "Word",
    "action_token",
    "admin_app",
    "current_run",
    "problem",
    "read_json",
    "same_secret",
]
