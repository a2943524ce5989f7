"""A vendor's own client, pointed at a fake: `vendor_client.py PLATFORM ORIGIN`. Prints each message's id."""

import os
import sys

platform, origin = sys.argv[1:]

if platform == "dingtalk":
    os.environ["DINGTALK_OPENAPI_ENDPOINT"] = origin
    import dingtalk_stream as sdk

    class Handler(sdk.ChatbotHandler):
        async def process(self, callback):
            print(sdk.ChatbotMessage.from_dict(callback.data).message_id, flush=True)
            return sdk.AckMessage.STATUS_OK, None

    client = sdk.DingTalkStreamClient(sdk.Credential("dingexample01", "ding-s3cret"))
    client.OPEN_CONNECTION_API = f"{origin}/v1.0/gateway/connections/open"
    client.get_host_ip = lambda: "127.0.0.1"  # its own opens a socket towards a public address
    client.register_callback_handler(sdk.ChatbotMessage.TOPIC, Handler())
    client.start_forever()
else:
    import lark_oapi as sdk
    from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

    def on_tap(data):
        print(
            data.event.operator.open_id, data.event.context.open_chat_id, data.event.action.value["choice"], flush=True
        )
        return P2CardActionTriggerResponse({})

    events = sdk.EventDispatcherHandler.builder("", "")
    events.register_p2_im_message_receive_v1(lambda data: print(data.event.message.message_id, flush=True))
    events.register_p2_card_action_trigger(on_tap)
    sdk.ws.Client(
        "cli_a1", "lark-s3cret", event_handler=events.build(), domain=origin, log_level=sdk.LogLevel.ERROR
    ).start()
