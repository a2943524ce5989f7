"""Every change of state, written once for all stores. Each function takes a `Tx`; one that raises changes nothing.

A session's messages stand in a queue, and its replies in an outbox. In each, exactly one item has the turn, which is
to have a `due` time: when it may start or, once started, when its lease ends. An item that leaves passes the turn on.
"""
