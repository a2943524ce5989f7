"""Prints the method, path and fields of the card calls, as Feishu's SDK builds them."""

import json

from lark_oapi import JSON
from lark_oapi.api.cardkit import v1 as kit
from lark_oapi.api.im import v1 as im


def call(module, name, path, **fields):
    body, request = getattr(module, f"{name}RequestBody").builder(), getattr(module, f"{name}Request").builder()
    for builder, values in ((body, fields), (request, path)):
        for field, value in values.items():
            getattr(builder, field)(value)
    built = request.request_body(body.build()).build()
    uri = "/".join(built.paths[piece[1:]] if piece.startswith(":") else piece for piece in built.uri.split("/"))
    return built.http_method.name, uri, sorted(json.loads(JSON.marshal(built.body)))


card = {"card_id": "7"}
calls = [
    call(kit, "CreateCard", {}, type="card_json", data="{}"),
    call(kit, "ContentCardElement", card | {"element_id": "answer"}, content="a", sequence=1),
    call(kit, "SettingsCard", card, settings="{}", sequence=2),
    call(kit, "UpdateCard", card, card=kit.Card.builder().type("card_json").data("{}").build(), sequence=3),
    call(im, "PatchMessage", {"message_id": "om"}, content="{}"),
]
print(json.dumps(calls))
