"""This module makes addresses safe to show."""

import re


def remove_credentials(text: str) -> str:
    """Return the text without the `user:password@` part of any URL in it."""
    return re.sub(r"://[^/\s]*@", "://", text)
