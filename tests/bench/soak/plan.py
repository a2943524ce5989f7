"""What each message of the soak does. Its text is its number, and the number decides.

Hand-overs and refunds are rare because each kind shares one group, whose posts leave one at a time.
"""

from .. import load

SLEEP = 2  # seconds


def acts(number):
    return number % 5 == 0


def is_asked(number):
    return number % 100 == 0


def is_refused(number):
    """Of the messages that ask, and of the calls that do."""
    return number // 100 % 4 == 0 if is_asked(number) else number // 5000 % 4 == 1


def sleeps(number):
    return number % 100 == 50


def calls_a_person(number):
    return number % 5000 == 1


def comes_with_a_call(number):
    """Another agent calls a tool while this message is sent."""
    return number % 500 == 2


def is_a_refund(number):
    """Of those calls. A refund needs a yes."""
    return number % 5000 == 2502


def session_of(number):
    """An approval and a hand-over have a chat of their own, since any other message there would be part of them."""
    return load.SESSIONS + number if is_asked(number) or calls_a_person(number) else number % load.SESSIONS
