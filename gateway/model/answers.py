"""Which texts are a yes, and which a no."""

import re
import unicodedata
from collections.abc import Iterable

MAX_LENGTH = 100
LONGEST_REASON = 2000

_YES = """yes,y,yeah,yep,yup,ok,okay,sure,sure thing,of course,alright,all right,approve,approved,i approve,confirm,
confirmed,i confirm,agree,agreed,i agree,go ahead,please go ahead,please do,do it,proceed,please proceed,sounds good,
absolutely,
👍,👌,✅,✔,
是,好,好滴,好吧,可以,行,行吧,对,同意,我同意,确认,确定,批准,允许,通过,没问题,對,確認,確定,允許,通過,沒問題,赞,thumbsup"""
_NO = """no,n,nope,nah,cancel,stop,deny,denied,reject,rejected,decline,don't,👎,❌,
否,不,不是,不要,不行,不好,不用,不可以,不同意,不对,
不用了,算了,不允许,不通过,驳回,駁回,取消,拒绝,不對,不允許,不通過,拒絕"""
_THANKS = "thanks,thank you,thanks a lot,thank you very much,thx,cheers,谢谢,谢谢你,谢谢您,多谢,感谢,謝謝,🙏,嗯"
# Only after a yes or a no: "please confirm" and 请确认 ask for one.
# 吧 and 了 are left out: 是吧 is a question, and 好了 can mean "enough".
_TRAILING = "please,pls,的,啊,呀,啦,哦,哈,麻烦了,麻烦你了,辛苦了,😊,🙂"
_DOUBT = re.compile("[?¿‽⸮؟❓❔]|~[^~]+~")  # the last is a strike-through
_CLAUSE_END = re.compile("[,.!;，。！；\n]")
_EMOJI_VARIANT = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")


def _plain(text: str) -> str:
    """The text in lower case, with one space in place of each run of punctuation."""
    letters = _EMOJI_VARIANT.sub("", unicodedata.normalize("NFKC", text).casefold())
    return " ".join("".join(" " if c in "~`" or unicodedata.category(c)[0] in "PC" else c for c in letters).split())


def _any_of(words: Iterable[str]) -> str:
    """A pattern that matches any of these words.

    A Latin word must end there; Chinese and emoji need no space after them.
    """
    plain = sorted({_plain(word) for word in words} - {""}, key=len, reverse=True)
    patterns = (re.escape(word) + ("(?![a-z0-9])" if word[-1].isascii() else "") for word in plain)
    return f"(?>{'|'.join(patterns)}) ?"


def reason_in(refusal: str) -> str:
    """The words that follow a no."""
    rest = _CLAUSE_END.split(refusal.strip(), maxsplit=1)[-1]
    return rest.lstrip(",.!;:，。！；：-–— \n").strip()[:LONGEST_REASON]


class Vocabulary:
    """The words that count as a yes or a no: the built-in ones, and any that the configuration adds."""

    def __init__(self, yes: Iterable[str] = (), no: Iterable[str] = ()) -> None:
        thanks, polite = _any_of(_THANKS.split(",")), _any_of(f"{_THANKS},{_TRAILING}".split(","))
        self._no, self._yes = (
            re.compile(f"(?:{thanks})*+{word}(?:{word}|{polite})*+")
            for word in (_any_of([*_NO.split(","), *no]), _any_of([*_YES.split(","), *yes]))
        )

    def verdict(self, text: str) -> bool | None:
        """True for a yes with nothing but politeness around it, False for such a no, None for anything else."""
        if len(text) > MAX_LENGTH or _DOUBT.search(unicodedata.normalize("NFKC", text)):
            return None
        plain = _plain(text)
        return False if self._no.fullmatch(plain) else True if self._yes.fullmatch(plain) else None

    def refuses(self, text: str, *, may_ask: bool = False) -> bool:
        """Whether the text is a no, with or without a reason after it, as in "no, too dear".

        Unless `may_ask`, a question mark in the reason leaves it in doubt, as in "no, wait, which order?".
        """
        return self.verdict(_CLAUSE_END.split(text.strip(), maxsplit=1)[0]) is False and (may_ask or "?" not in text)
