"""An employee claims an expense, a manager approves it by button, it is paid once, and both are told."""

import os
import re

import aiohttp
from fpdf import FPDF

from gateway import File, Message, NotDone, Run, action_token

# The statuses with which the payment service says that it did nothing. After any other error it may have paid.
REFUSED = {400, 401, 402, 403, 404, 422, 429}


async def handle(message: Message, run: Run) -> str | None:
    claim = re.fullmatch(r"(\d+(?:\.\d\d?)?) +(.{1,100})", message.text.strip())
    if not claim:
        return "Write an amount and what it was for, such as: 42.50 taxi"
    amount, purpose, manager = claim[1], claim[2], os.environ["MANAGER"]
    who = message.sender_name or message.sender

    await run.reply("I have asked your manager.")
    decision = await run.decide(f"{who} claims {amount} for {purpose}. Pay it?", to=manager, timeout="3d")
    if decision.refused:
        return "Your manager said no."
    if not decision.approved:
        return "Your manager has not answered in three days. Nothing was paid; you can claim it again."

    try:
        payment = await run.once("pay", lambda: pay(message.sender, amount))
    except NotDone as error:
        await run.send(manager, f"{amount} was not paid to {who}: {error}.")
        return f"Your claim was approved, but not paid: {error}. You can claim it again."
    await run.reply(f"{amount} is on its way to you.", files=[File("receipt.pdf", receipt(payment, amount))])
    await run.send(manager, f"Paid {amount} to {who}: {payment}.")
    return None


async def pay(employee: str, amount: str) -> str:
    body = {"employee": employee, "amount": amount}
    url, headers = os.environ["PAYMENTS_URL"], {"Idempotency-Key": action_token()}
    try:
        async with aiohttp.request("POST", url, json=body, headers=headers, allow_redirects=False) as response:
            if response.status in REFUSED:
                raise NotDone(f"the payment service refused it ({response.status})")
            response.raise_for_status()
            return str((await response.json())["id"])
    except aiohttp.ClientConnectorError as error:
        raise NotDone("the payment service cannot be reached") from error


def receipt(payment: str, amount: str) -> bytes:
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica", size=14)
    pdf.cell(text=f"Payment {payment}: {amount}")
    return bytes(pdf.output())
