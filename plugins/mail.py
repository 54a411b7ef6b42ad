"""Hands plain-text mail to the site's relay."""

import smtplib
import ssl
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from rackwatch.core.config.slurm import MailConfig
from rackwatch.core.errors import RackwatchError

TIMEOUT_S = 20


class MailError(RackwatchError):
    def __init__(self, problem: str, final: bool) -> None:
        super().__init__(problem)
        self.final = final  # this mail will never be taken, though others may


def send_mail(config: MailConfig, user: str, subject: str, body: str) -> None:
    message = EmailMessage()
    try:
        message["To"] = Address(username=user, domain=config.domain)
    except ValueError as error:
        raise MailError(f"{user!r} makes no address: {error}", final=True) from None
    message["From"] = config.sender
    message["Subject"] = subject
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=config.domain)
    message["Auto-Submitted"] = "auto-generated"  # so that out-of-office replies stay away
    message.set_content(body, cte="quoted-printable")
    try:
        with smtplib.SMTP(config.host, config.port, timeout=TIMEOUT_S) as relay:
            if config.starttls:
                relay.starttls(context=ssl.create_default_context())
            relay.send_message(message)
    except smtplib.SMTPRecipientsRefused as error:
        final = all(code >= 500 for code, _ in error.recipients.values())
        raise MailError(f"{config.host} refuses the address: {error}", final) from None
    except OSError as error:
        final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        final |= isinstance(error, smtplib.SMTPNotSupportedError) and not user.isascii()
        raise MailError(f"{config.host}:{config.port}: {error}", final) from None
