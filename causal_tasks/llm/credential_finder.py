"""This module finds credentials in what is about to be shared: specs, code, files and results."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml
from causal_tasks.llm.credentials import MIN_SECRET_LENGTH, find_written_credentials

_PLACEHOLDER = "REMOVED_CREDENTIAL"
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$")
_NAMED_VARIABLE = re.compile(r"""(?:api_key_env["']?\s*:\s*["']?|os\.environ/)(\w+)""")
# Unlike a long word, a key has a digit.
_HAS_DIGIT = r"(?=[\w.~+/=-]{0,200}\d)"
# The group of each pattern is the credential. A text is searched only if it has one of the pattern's cues, in lower
# case, which spares most of the time on a large table.
_CUES_BY_PATTERN = {
    # These are the keys of well-known providers.
    rf"(?<![\w+/-])((?:sk|xai|pplx|glpat)-{_HAS_DIGIT}[\w-]{{16,}})": ("sk-", "xai-", "pplx-", "glpat-"),
    rf"(?<![\w+/-])((?:hf|gsk|ghp|github_pat)_{_HAS_DIGIT}[A-Za-z0-9]{{20}}\w*)": (
        "hf_",
        "gsk_",
        "ghp_",
        "github_pat_",
    ),
    r"(?<![\w+/-])(AIza[\w-]{35}|AKIA[0-9A-Z]{16})(?![\w+/-])": ("aiza", "akia"),
    rf"Bearer ({_HAS_DIGIT}[\w.~+/=-]{{12,}})": ("bearer",),
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*)": ("private key",),
    # These are a password or a token in an address. A template, such as {user}:{password}, is none.
    r"""://([^/\s"'{$<:@]*:(?!%s@)[^/\s"'{$<]+|[\w-]{20,})@""": ("://",),
    rf"(?i)[?&](?:[\w-]*(?:key|token|secret|password|signature)|sig)=({_HAS_DIGIT}[\w.~+/=%-]{{8,}})": ("://",),
    # This is an assignment in code or in settings.
    rf"""(?i)(?:api[_-]?key|secret|token|password)["']?\s*[:=]\s*["']({_HAS_DIGIT}[\w.~+/=-]{{12,}})["']""": (
        "api",
        "secret",
        "token",
        "password",
    ),
}


class CredentialFinder:
    """A `CredentialFinder` knows credentials by their form, and by their values in the environment and the spec.

    Args:
        spec_text: The spec, which may name the variables that hold its keys, or give a key to a user's own method.
        variables: Further environment variables that hold credentials, whatever they are called.
    """

    def __init__(self, spec_text: str = "", variables: Iterable[str] = ()) -> None:
        values = {os.environ.get(name, "").strip() for name in (*list_secret_variables(spec_text), *variables)}
        # A spec from Python may be too long to parse.
        with suppress(InputError):
            written = find_written_credentials(parse_yaml(spec_text, "the spec"))
            values.update(value for _, value in written if re.search(r"\d", value))
        # An address with a password keeps its other parts.
        secrets = [value for value in values if len(value) >= MIN_SECRET_LENGTH and "://" not in value]
        # The longest goes first, since one credential may hold another.
        self._secrets = sorted(secrets, key=len, reverse=True)

    def has_credential(self, content: bytes) -> bool:
        """Return whether a file's content holds a credential."""
        text = content.decode(errors="replace")
        return self.remove_from_text(text) != text

    def remove_from_text(self, text: str) -> str:
        """Return the text with a placeholder for each credential."""
        if len(text) < MIN_SECRET_LENGTH:
            return text
        for secret in self._secrets:
            text = text.replace(secret, _PLACEHOLDER)
        lower_text = text.lower()
        for pattern, cues in _CUES_BY_PATTERN.items():
            if any(cue in lower_text for cue in cues):
                text = re.sub(pattern, _replace_group, text)
        return text


def _replace_group(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start(1)] + _PLACEHOLDER + match.string[match.end(1) : match.end()]


def list_named_variables(spec_text: str) -> list[str]:
    """Return the environment variables that the spec names as holding a credential."""
    return sorted(set(_NAMED_VARIABLE.findall(spec_text)))


def list_secret_variables(spec_text: str) -> list[str]:
    """Return the environment variables that are named like a credential, or that the spec names as holding one."""
    named = list_named_variables(spec_text)
    recognised = {path[0] for path, _ in find_written_credentials(dict(os.environ))}
    names = [name for name in os.environ if name in named or name in recognised or _SECRET_VARIABLE.search(name)]
    # A proxy's address, or the path of a file of credentials, is not itself a credential.
    return [name for name in names if "://" not in os.environ[name] and not os.environ[name].startswith("/")]
