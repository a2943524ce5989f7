"""An employee claims an expense, a manager approves it by button, it is paid once, and both are told."""

import json
import os
import re
import urllib.request

from fpdf import FPDF

from gateway import File, Message, Run, action_token


async def handle(message: Message, run: Run) -> str | None:
    claim = re.fullmatch(r"(\d+(?:\.\d\d?)?) +(.{1,100})", message.text.strip())
    if not claim:
        return "Write an amount and what it was for, such as: 42.50 taxi"
    amount, purpose, manager = claim[1], claim[2], os.environ["MANAGER"]
    who = message.sender_name or message.sender

    await run.reply("I have asked your manager.")
    if not await run.approve(f"{who} claims {amount} for {purpose}. Pay it?", to=manager, timeout="3d"):
        return "Your claim was not approved."

    payment = await run.once("pay", lambda: pay(message.sender, amount))
    await run.reply(f"{amount} is on its way to you.", files=[File("receipt.pdf", receipt(payment, amount))])
    await run.send(manager, f"Paid {amount} to {who}: {payment}.")
    return None


def pay(employee: str, amount: str) -> str:
    body = json.dumps({"employee": employee, "amount": amount}).encode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": action_token()}
    with urllib.request.urlopen(
        urllib.request.Request(os.environ["PAYMENTS_URL"], body, headers), timeout=30
    ) as answer:
        return str(json.load(answer)["id"])


def receipt(payment: str, amount: str) -> bytes:
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica", size=14)
    pdf.cell(text=f"Payment {payment}: {amount}")
    return bytes(pdf.output())
