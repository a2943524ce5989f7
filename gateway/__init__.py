"""A chat-bot gateway that runs each message at most once. Everything public is named here, or in `gateway.testing`."""

from .admin import admin_app
from .app import Gateway
from .channel.adapter import SHAPE_ERRORS, Adapter
from .channel.client import Response, Token
from .channel.host import Host
from .channel.http import PAGE_HEADERS, Delivery, check_bearer, printable_name, problem, same_secret
from .channel.markdown import Markdown
from .channel.outgoing import Reply
from .channel.sessions import Arrival, Progress, SentReply
from .config.fields import Account, Duration, Origin, Secret, Secrets, Senders, Word
from .intake.dedupe import Dedupe
from .model.address import Address, Destination
from .model.content import Choice, File, FileRef, Rate
from .model.key import Key
from .model.mentions import Mention
from .model.message import Attachment, Message, Reading, Receipt
from .model.outcome import Outcome
from .runtime.once import action_token
from .runtime.run import Answer, Decision, Run, current_run
from .runtime.runner import Handler
from .support.errors import (
    AlreadyDone,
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
from .support.jsonio import read_json

__all__ = [
    "PAGE_HEADERS",
    "SHAPE_ERRORS",
    "Account",
    "Adapter",
    "Address",
    "AlreadyDone",
    "Answer",
    "Arrival",
    "Attachment",
    "AttachmentError",
    "Choice",
    "ConfigError",
    "Decision",
    "Dedupe",
    "Delivery",
    "Destination",
    "Duration",
    "File",
    "FileRef",
    "Gateway",
    "Handler",
    "Host",
    "Key",
    "Markdown",
    "Mention",
    "Message",
    "Never",
    "NotDone",
    "NotStarted",
    "Origin",
    "Outcome",
    "PlatformError",
    "Progress",
    "Rate",
    "Reading",
    "Receipt",
    "Rejected",
    "Reply",
    "Response",
    "ResultError",
    "Retry",
    "Run",
    "Secret",
    "Secrets",
    "Senders",
    "SentReply",
    "StoreUnavailable",
    "Token",
    "Unknown",
    "Word",
    "action_token",
    "admin_app",
    "check_bearer",
    "current_run",
    "printable_name",
    "problem",
    "read_json",
    "same_secret",
]
