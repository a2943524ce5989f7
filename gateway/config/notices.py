"""What the gateway itself tells people: each notice's setting, with its built-in English and Chinese."""

from typing import Annotated, Any, cast

from pydantic import AfterValidator, Field

from ..model.language import Language, LanguageSetting
from .fields import Settings, Word


def _has_code(value: str) -> str:
    if "{code}" not in value:
        raise ValueError("must hold {code}, where the question's code goes")
    return value


def _has_time(value: str) -> str:
    if "{time}" not in value:
        raise ValueError("must hold {time}, where the reminder's time goes")
    return value


Wording = Annotated[str, Field(pattern=r"\S")] | None
CodeWording = Annotated[str, AfterValidator(_has_code)] | None
TimeWording = Annotated[str, AfterValidator(_has_time)] | None
Label = Annotated[Word, Field(max_length=20)] | None


def _built_in(english: str, chinese: str, between: str = "\n") -> Any:
    """A setting that is None unless the user has written their own wording."""
    return Field(None, json_schema_extra={"en": english, "zh": chinese, "both": f"{english}{between}{chinese}"})


class Notices(Settings):
    language: LanguageSetting = "auto"

    failed: Wording = _built_in(
        "Sorry, something went wrong while handling your message.",
        "抱歉，处理您的消息时出错了。",
    )
    jammed: Wording = _built_in(
        "Sorry, I cannot continue this conversation. If this happens again, send /new to start a new one.",
        "抱歉，本次对话无法继续。如果再次出现，请发送 /new 开始新对话。",
    )
    interrupted: Wording = _built_in(
        "I was interrupted while working on your message, and may have done part of it. "
        "Please check before you ask again.",
        "您的消息在处理过程中被中断，部分操作可能已经完成。请先确认，再决定是否重新发送。",
    )
    already_done: Wording = _built_in(
        "This has already been done, so I have not done it again. Someone will look into it.",
        "此操作此前已经完成，因此没有重复执行。稍后会有人员跟进。",
    )
    # The names of a message's actions follow these two, in any notice that says that it has ended early.
    steps_done: Wording = _built_in("These steps were done:", "以下操作已完成：")
    steps_in_doubt: Wording = _built_in("I cannot tell whether these steps were done:", "无法确定以下操作是否已完成：")
    overflow: Wording = _built_in(
        "Too many messages are waiting, so your latest ones were skipped. Please send them again later.",
        "待处理的消息过多，您最新发送的消息已被跳过。请稍后重新发送。",
    )
    over_budget: Wording = _built_in(
        "I have reached today's usage limit, so I cannot answer any more today. Your messages are kept. "
        "Please write again tomorrow.",
        "今日用量已达上限，今天无法继续回答。您的消息已保存，请明天再联系。",
    )
    refused: Wording = _built_in(
        "Sorry, my reply to your message could not be delivered.",
        "抱歉，对您消息的回复未能送达。",
    )
    cancelled: Wording = _built_in("An operator has cancelled your message.", "您的消息已被管理员取消。")
    withdrawn: Wording = _built_in("(Draft withdrawn.)", "（草稿已撤回）")
    cut_short: Wording = _built_in("(This answer was cut short.)", "（回答被截断）")
    file_left_out: Wording = _built_in(
        "(This answer came with a picture or a file, which I cannot send.)", "（回答中的图片或文件无法发送）"
    )

    # Questions
    yes: Label = _built_in("Yes", "是", " / ")
    no: Label = _built_in("No", "否", " / ")
    how_to_approve: CodeWording = _built_in(
        "To answer, send “yes {code}” or “no {code}”.",
        "请回复“是 {code}”或“否 {code}”。",
    )
    how_to_answer: CodeWording = _built_in(
        "To answer, send your reply followed by {code}.", "请在回答后面加上 {code}。"
    )
    mention: str | None = _built_in("Mention me in your answer.", "回答时请 @ 我。")
    closed: Wording = _built_in("That question is closed.", "该问题已结束。")
    forbidden: Wording = _built_in("That question is for someone else.", "该问题需由其他人回答。")
    several: Wording = _built_in(
        "Several questions are open. To say which one you mean, add its code to your answer.",
        "有多个问题等待回答。请在回答后面加上对应的编号。",
    )
    again: Wording = _built_in(
        "That did not count as an answer. Here is what I said before:",
        "该回复未被视为回答。以下是之前的内容：",
    )
    spoken: Wording = _built_in(
        "A voice message does not count as an answer. Please tap a button, or type your answer as shown:",
        "语音消息不能作为回答。请点击按钮，或按提示输入文字：",
    )
    still_open: Wording = _built_in("This is still waiting for an answer:", "以下问题仍在等待回答：")
    you_approved: Wording = _built_in("You approved this:", "您已同意：")
    you_refused: Wording = _built_in("You refused this:", "您已拒绝：")
    you_answered: Wording = _built_in("You answered this:", "您已回答：")
    referred: Wording = _built_in(
        "I have asked someone else about this. I will read your next messages once they have answered.",
        "已就此事询问相关人员。您之后的消息将在对方答复后处理。",
    )

    not_plain: Wording = _built_in(
        "Nothing has been approved: only a plain yes approves, and only exactly what is shown.",
        "尚未批准：只有明确的“是”才算批准，且仅限所示内容。",
    )
    how_to_refuse: CodeWording = _built_in(
        "To give a reason, refuse by typing “no {code}, your reason”. The bot reads the reason, and may pass it on.",
        "如需说明拒绝理由，请回复“否 {code}，理由”。机器人会读取该理由，并可能转告申请人。",
    )

    # Tools. If a release rewords `tool`, a graph's open approvals are asked again.
    tool: Wording = _built_in("May I run this?", "是否执行此操作？", " / ")
    asked_by: Wording = _built_in("Asked by", "申请人", " / ")
    awaits_approval: Wording = _built_in(
        "This needs approval. I am asking for it now, and will tell you the outcome.",
        "此操作需要审批，正在提交申请。有结果后会通知您。",
    )
    how_to_withdraw: Wording = _built_in("To withdraw the request, just tell me.", "如需撤回申请，请直接告诉我。")
    they_wrote: Wording = _built_in("They wrote:", "其消息原文：", " / ")
    another_request: Wording = _built_in(
        "They have another request open for this tool. Check that this is not the same one.",
        "此人还有一项同类申请尚未结束，请确认并非重复申请。",
    )
    model_wrote: Wording = _built_in("The model's words, which nobody has checked:", "模型的说明（未经核实）：", " / ")
    request_refused: Wording = _built_in("This was refused, and has not been done:", "此操作已被拒绝，未执行：")
    request_expired: Wording = _built_in("Nobody approved this, so it has not been done:", "此操作未获批准，未执行：")
    request_withdrawn: Wording = _built_in(
        "The request has been withdrawn, and will not be carried out.", "申请已撤回，不会执行。"
    )
    terms_changed: Wording = _built_in(
        "The request has been closed and will not be carried out, because the bot's settings have changed. "
        "It can be made again.",
        "机器人的设置已更改，因此该申请已关闭，不会执行。可以重新申请。",
    )

    # For whoever has approved another agent's call. The call follows.
    call_done: Wording = _built_in("This has been done:", "此操作已完成：")
    call_answered_with_error: Wording = _built_in(
        "This was called, and the tool answered with an error:", "已执行此调用，但工具返回了错误："
    )
    call_in_doubt: Wording = _built_in(
        "I cannot tell whether this was done. An operator must find out:", "无法确定此操作是否已完成，需由管理员核实："
    )
    call_not_made: Wording = _built_in("This was approved, but has not been done:", "此操作已获批准，但未执行：")

    # Reminders. The reminder's text follows the first two, in which {time} is its time.
    reminder_set: TimeWording = _built_in("I will remind you on {time}:", "我会在 {time} 提醒您：")
    reminder: TimeWording = _built_in("Your reminder for {time}:", "您设在 {time} 的提醒：")
    reminder_late: Wording = _built_in("(Sorry, this reminder is late.)", "（抱歉，这条提醒晚了。）")
    reminder_held: Wording = _built_in(
        "A technical problem has put this reminder on hold. If you still need it, please set it again.",
        "因技术故障，这条提醒已暂停。如仍需要，请重新设置。",
    )
    reminder_withdrawn: Wording = _built_in("The reminder has been withdrawn.", "提醒已取消。")

    # Hand-overs, for the customer
    waiting_for_person: Wording = _built_in(
        "I have called a person from our team. They will read what you write here.",
        "已为您呼叫人工客服，您在这里发送的消息将由客服查看。",
    )
    with_person: Wording = _built_in("You are now writing to a person from our team.", "人工客服已接入。")
    request_stands: Wording = _built_in(
        "Your open request still stands. To withdraw it, send /stop.", "您的申请仍然有效。如需撤回，请发送 /stop。"
    )
    colleague: Wording = _built_in("Our team", "人工客服", " / ")
    back_with_bot: Wording = _built_in(
        "You are now writing to the bot again.", "人工服务已结束，现在由机器人为您服务。"
    )
    nobody_answered: Wording = _built_in(
        "Sorry, nobody from our team has answered. They have been told. You are now writing to the bot again.",
        "抱歉，人工客服暂未回复，我们已通知相关人员。现在由机器人为您服务。",
    )

    # Hand-overs, for the desk. The customer's name follows the first eight.
    desk_card: Wording = _built_in("Handed over:", "转人工：", " / ")
    desk_customer: Wording = _built_in("From the customer", "来自客户", " / ")
    desk_edited: Wording = _built_in("Edited by the customer", "客户已编辑", " / ")
    desk_recalled: Wording = _built_in("A message was recalled by", "客户撤回了一条消息", " / ")
    desk_bot: Wording = _built_in("The bot told", "机器人已告知", " / ")
    desk_team: Wording = _built_in("A colleague told", "同事已告知", " / ")
    desk_closed: Wording = _built_in("Back with the bot:", "已交还机器人：", " / ")
    desk_unanswered: Wording = _built_in("Unanswered, and back with the bot:", "无人回复，已交还机器人：", " / ")
    desk_ended: Wording = _built_in(
        "A hand-over has ended early. The bot has that conversation again.",
        "一次人工服务已提前结束，该会话已交还机器人。",
    )
    desk_why: Wording = _built_in("Why:", "原因：", " / ")
    desk_turns: Wording = _built_in("Their last turns:", "最近的对话：", " / ")
    desk_said: Wording = _built_in("Customer:", "客户：", " / ")
    desk_answered: Wording = _built_in("Bot:", "机器人：", " / ")
    desk_open: Wording = _built_in("Waiting for an answer:", "等待答复的请求：", " / ")
    desk_how: Wording = _built_in(
        "To answer, write to me in this message's thread, or quote it. Send /done in that way to give it back.",
        "如需回复客户，请在本消息的话题中 @ 我，或引用本消息。以同样方式发送 /done 可交还机器人。",
    )
    desk_tapped: Wording = _built_in("They tapped this button.", "客户点击了此按钮。", " / ")
    desk_unpassed: Wording = _built_in("Part of it could not be passed on:", "部分内容未能转发：", " / ")
    desk_unnamed: Wording = _built_in(
        "Nothing was passed on. To answer a customer, write to me in their thread, or quote one of their messages.",
        "未转发任何内容。如需回复客户，请在对应话题中 @ 我，或引用该客户的消息。",
    )
    desk_forbidden: Wording = _built_in(
        "Nothing was passed on, since you are not one of this desk's colleagues.", "您不在客服名单中，消息未转发。"
    )
    desk_too_late: Wording = _built_in(
        "Nothing was passed on, since that hand-over has ended.", "该次人工服务已结束，消息未转发。"
    )
    desk_moved: Wording = _built_in(
        "Nothing was passed on, since this chat is no longer the desk.", "本会话已不再用于人工服务，消息未转发。"
    )
    desk_undelivered: Wording = _built_in(
        "Your message, or a part of it, may not have reached the customer.",
        "您的消息或其部分内容可能未送达客户。",
    )
    desk_held: Wording = _built_in(
        "Your message has not reached the customer yet: the platform lets it through only once they write again.",
        "您的消息尚未送达：需等客户再次发来消息后，平台才允许发送。",
    )
    desk_unchanged: Wording = _built_in(
        "The customer keeps your message as you first sent it. To correct it, write again.",
        "客户看到的仍是您最初发送的内容。如需更正，请重新发送。",
    )

    # Commands and recalls. The names of the steps follow `stopped_acting` and `too_late`.
    stopped: Wording = _built_in("Stopped.", "已停止。")
    stopped_acting: Wording = _built_in(
        "Stopped. These steps had already started, and have not been undone:",
        "已停止。以下操作已经开始，不会撤销：",
    )
    too_late: Wording = _built_in(
        "It is too late to stop. These steps had already started, and have not been undone:",
        "已来不及停止。以下操作已经开始，不会撤销：",
    )
    edit_too_late: Wording = _built_in(
        "I had already started on your message, so I am going by its earlier text and not by your edit.",
        "您的消息已开始处理，因此仍按编辑前的内容进行，本次编辑不会生效。",
    )
    nothing_to_stop: Wording = _built_in("There is nothing to stop.", "当前没有可停止的任务。")
    new: Wording = _built_in("This is a new conversation.", "已开始新对话。")
    new_and_stopped: Wording = _built_in(
        "This is a new conversation. I have cancelled my earlier question, and any messages that were waiting for it.",
        "已开始新对话，之前的问题及等待中的消息已取消。",
    )

    def wording(self, language: Language) -> dict[str, str]:
        """Every notice by name: the user's own wording, or else the built-in one in this language."""
        fields, own = type(self).model_fields, self.model_dump(exclude={"language"})
        return {
            name: cast("dict[str, str]", fields[name].json_schema_extra)[language] if text is None else text
            for name, text in own.items()
        }
