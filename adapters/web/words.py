"""The chat page's own words, in English and in Chinese. The page fills in what stands in braces."""

import re

LANGUAGES = ("en", "zh")
WORDS = {
    "title": ("Chat", "对话"),
    "empty": ("Write a message to begin.", "发送一条消息，开始对话。"),
    "loading": ("Loading…", "正在加载…"),
    "reconnecting": ("Reconnecting…", "正在重新连接…"),
    "needs_cookies": ("This chat needs cookies. Allow them for this site.", "此对话需要 Cookie，请允许本网站使用。"),
    "cookie_lost": (
        "This browser lost its pass, so a new conversation begins here. Earlier messages will get no answer here.",
        "浏览器已丢失此对话的凭据，新的对话从这里开始。之前的消息不会在这里得到回复。",
    ),
    "not_signed_in": ("Sign in again to go on.", "请重新登录后继续。"),
    "close": ("Close the chat", "关闭对话"),
    "earlier": ("Earlier messages", "更早的消息"),
    "earlier_failed": ("They could not be loaded. Try again", "加载失败，点击重试"),
    "newer": ("New messages", "新消息"),
    "conversation": ("Conversation", "对话记录"),
    # Writing
    "message": ("Message", "消息"),
    "placeholder": ("Write a message", "输入消息"),
    "send": ("Send", "发送"),
    "twice": ("Send twice", "发送两次"),
    "twice_hint": (
        "Delivers the same message twice. The gateway runs it once.",
        "同一条消息投递两次，网关只处理一次。",
    ),
    "sample": ("Hello!", "你好！"),
    "too_long": (
        "This is too long to send, by {count} characters. Shorten or split it.",
        "消息超出 {count} 个字符，请缩短或分开发送。",
    ),
    # Files
    "attach": ("Attach a file", "添加文件"),
    "drop": ("Drop files to attach them", "松开即可添加文件"),
    "detach": ("Remove {name}", "移除 {name}"),
    "too_many_files": (
        "{name} was not attached: a message holds at most {count} files.",
        "未添加 {name}：每条消息最多 {count} 个文件。",
    ),
    "too_large": (
        "{name} was not attached: a message holds at most {size} of files.",
        "未添加 {name}：每条消息的文件总共不能超过 {size}。",
    ),
    "unreadable": ("{name} was not attached: it is empty or cannot be read.", "未添加 {name}：文件为空或无法读取。"),
    "download_failed": ("The file could not be loaded. Try again.", "文件加载失败，请重试。"),
    # Replies
    "working": ("Working…", "正在处理…"),
    "queued": ("Your message is waiting its turn…", "您的消息正在排队…"),
    "unreachable": (
        "Your message is waiting: the assistant cannot be reached. It is tried again by itself.",
        "暂时无法连接助手，您的消息会自动重试。",
    ),
    "stop": ("Stop", "停止"),
    "cut_short": ("Stopped here", "已在此停止"),
    "just_moved": ("That button had just moved. Press it again.", "按钮刚刚移动过，请再按一次。"),
    "copy": ("Copy", "复制"),
    "copy_code": ("Copy code", "复制代码"),
    "copied": ("Copied", "已复制"),
    "copy_failed": ("Could not copy. Select the text instead.", "无法复制，请手动选择文字。"),
    # The outbox
    "sending": ("Sending…", "正在发送…"),
    "uploading": ("Sending… {percent}%", "正在发送… {percent}%"),
    "retrying": ("Retrying…", "正在重试…"),
    "retrying_because": ("Retrying: {reason}", "正在重试：{reason}"),
    "behind": ("Waits for the message above", "等待上一条消息"),
    "not_sent": ("Not sent: {reason}.", "未发送：{reason}。"),
    "in_doubt": ("It may have arrived already. Not sent again: {reason}.", "可能已经送达，未再次发送：{reason}。"),
    "send_now": ("Send now", "立即发送"),
    "remove": ("Remove", "移除"),
    "duplicate": ("1 duplicate dropped", "已丢弃 1 条重复消息"),
    "duplicates": ("{count} duplicates dropped", "已丢弃 {count} 条重复消息"),
    # Why a message is not sent
    "too_old": ("it has waited for over an hour", "已等待超过一小时"),
    "other_conversation": ("it was written in the earlier conversation", "它写于之前的对话"),
    "stopped": ("you asked to stop", "您已要求停止"),
    "files_lost": ("this browser no longer has its files", "浏览器中已没有它的文件"),
    "closed": ("this chat is closed to you", "此对话未对您开放"),
    "refused": ("{detail}", "服务器拒绝了这条消息（{status}）"),
    "too_many_visitors": ("this chat has too many new visitors", "新访客过多"),
    "too_much_text": ("you have written too much", "您发送的内容过多"),
    "too_busy": ("this chat is too busy", "对话繁忙"),
    "too_many_tabs": ("this chat is open in too many tabs", "打开此对话的标签页过多"),
    "own_backlog": ("too many of your messages are waiting", "您排队的消息过多"),
    "page_backlog": ("too many messages are waiting", "排队的消息过多"),
    "own_files": ("you have attached too much today", "您今天添加的文件过多"),
    "page_files": ("this chat has no room for more files at the moment", "此对话暂时无法接收更多文件"),
}


def language_for(setting: str | None, accept_language: str) -> str:
    """The account's language if it names one, or else the first of ours that the browser lists."""
    wanted = [setting, *re.findall(r"(?:^|,)\s*([a-z]+)", accept_language.lower())]
    return next((language for language in wanted if language in LANGUAGES), "en")


def in_language(language: str) -> dict[str, str]:
    return {name: texts[LANGUAGES.index(language)] for name, texts in WORDS.items()}
