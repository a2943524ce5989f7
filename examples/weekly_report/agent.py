"""Drafts a weekly report, asks for approval, and mails it once."""

import os
import smtplib
from datetime import datetime
from email.message import EmailMessage

from gateway import Message, NotDone, Run


async def handle(message: Message, run: Run) -> str:
    # The handler starts again from here when the answer comes. Inside `read`, the draft stays the one approved.
    draft = await run.read(lambda: write_draft(message.text))
    decision = await run.decide(f"{draft}\n\nSend this to {os.environ['REPORT_TO']}? (yes/no)")
    if not decision.approved:
        return "Not sent." if decision.refused else "Not sent, since neither a yes nor a no came."
    await run.once("mail", lambda: send_mail(draft))  # a plain function: it runs in a thread
    return "Sent."


def write_draft(notes: str) -> str:
    """A model would go here. Like a model, this gives another text each time."""
    return f"Weekly report, drafted {datetime.now():%Y-%m-%d %H:%M:%S}\n\n{notes}"


def send_mail(draft: str) -> None:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "bot@example.com", os.environ["REPORT_TO"], "Weekly report"
    mail.set_content(draft)
    try:
        smtp = smtplib.SMTP(os.environ.get("SMTP_SERVER", "127.0.0.1:8025"), timeout=30)
    except OSError as error:
        raise NotDone("the mail server cannot be reached") from error
    with smtp:
        try:
            smtp.send_message(mail)  # any other error, such as a lost connection, leaves the action unknown
        except (smtplib.SMTPSenderRefused, smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
            raise NotDone("the mail server refused the mail") from error
