"""Imported by the process that gateways are forked from, so that each starts with this work done."""

import functools
import gc

import gateway.agents.graph
import gateway.agents.http
import gateway.agents.model.tools.loop
import gateway.agents.python
import gateway.agents.served.endpoint
import gateway.store.postgres.store
from adapters import dingtalk, feishu, slack, telegram, web, whatsapp  # noqa: F401
from adapters.feishu import stream  # noqa: F401
from gateway.config import fields, load
from gateway.model.answers import Vocabulary
from tests.support import child, graph  # noqa: F401


def build(model):
    model.model_rebuild(force=True)
    for subclass in model.__subclasses__():
        build(subclass)


build(fields.Settings)
Vocabulary()
load.entry_points = functools.cache(load.entry_points)
load.entry_points(group=f"{gateway.__name__}.adapters")
gc.freeze()
