"""Every change of state, written once for both stores.

Each function here takes a `Tx`, and raises `Refused` before its first write or not at all.

A session's messages stand in a line, and its replies in an outbox. In each, exactly one item has the turn, which is
to have a `due` time: when it may start or, once started, when its lease ends. An item that leaves passes the turn on.
"""
