"""This module makes addresses safe to show."""

import re


def without_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
