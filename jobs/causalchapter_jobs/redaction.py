"""Removes credentials from text that is about to be stored."""

import os
import re

SECRET_VARIABLE_PATTERN = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")
#: A shorter value, such as "none" or "1", is a placeholder that ordinary words would match.
MIN_SECRET_LENGTH = 8
URL_USERINFO_PATTERN = re.compile(r"(?<=://)[^/\s]+(?=@)")
URL_QUERY_PATTERN = re.compile(r"""(https?://[^\s?]+\?)[^\s'"]*[^\s'":;,.]""")
PLACEHOLDER = "[redacted]"


def redact_secrets(text: str) -> str:
    """Replaces the values of the environment's keys and tokens, and the user, password and query of each URL."""
    for name in os.environ:
        if SECRET_VARIABLE_PATTERN.search(name) and len(secret := os.environ[name].strip()) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, PLACEHOLDER)
    return URL_QUERY_PATTERN.sub(rf"\1{PLACEHOLDER}", URL_USERINFO_PATTERN.sub(PLACEHOLDER, text))
