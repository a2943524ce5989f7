"""One configured account, with its adapter."""

from typing import Any

from ..config.load import AccountConfig
from ..model.message import Attachment, Message
from ..support.errors import AttachmentError, PlatformError
from ..support.logs import log, trace
from .adapter import Adapter
from .client import TooLarge
from .host import Host


class Channel:
    def __init__(self, account: AccountConfig, host: Host) -> None:
        self.account = account
        self.id = account.id
        self.path = f"/webhooks/{self.id}"
        self.adapter: Adapter[Any] = account.adapter(account.settings, host)

    async def show_working(self, message: Message) -> None:
        try:
            if self.account.settings.typing:
                await self.adapter.show_working(message)
        except Exception as error:
            log.debug("sign_of_life_failed", key=message.key, **trace(error))

    async def download(self, attachment: Attachment) -> bytes:
        megabytes = self.account.settings.max_attachment_mb
        try:
            return await self.adapter.download(attachment, int(megabytes * 2**20))
        except TooLarge:
            raise AttachmentError(f"the attachment is larger than max_attachment_mb ({megabytes:g})") from None
        except PlatformError as error:
            raise AttachmentError(f"the attachment could not be fetched: {error}") from None
