"""An LLM's settings: those that shape its replies, and those that only govern how it is reached."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from causal_tasks.dates import Date
from causal_tasks.llm.credentials import describe_written_credential, find_written_credentials, remove_credentials
from causal_tasks.llm.providers.endpoints import endpoint_of
from causal_tasks.parameters import Parameters, Text

CREDENTIALS_IN_ADDRESS = "`api_base` is stored with results, so it may hold no credentials; use `api_key_env`"
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,29}|[A-Z_][A-Z0-9_]*")


class Model(Parameters):
    """What shapes a reply, and so is part of its key. What is unset is left to the provider."""

    model: Text = Field(min_length=1)
    api_base: Text | None = None
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: Text | None = None
    json_schema: Literal["auto", False] = "auto"
    extra_body: dict[str, Any] | None = None

    def identity(self) -> "Model":
        """Return only what shapes a reply, and so no credential."""
        settings = {name: getattr(self, name) for name in Model.model_fields}
        if self.extra_body:
            settings["extra_body"] = remove_credentials(self.extra_body) or None
        return Model(**settings)


class Price(Parameters):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of(self, prompt_tokens: int, completion_tokens: int) -> float:
        return (prompt_tokens * self.input + completion_tokens * self.output) / 1e6


class Llm(Model):
    api_key_env: Text | None = None
    requests_per_minute: int | None = Field(default=None, ge=1)
    tokens_per_minute: int | None = Field(default=None, ge=1)
    max_concurrency: int = Field(default=8, ge=1, le=1000)
    max_usd: float | None = Field(default=None, ge=0)
    max_requests: int | None = Field(default=None, ge=0)
    price: Price | None = None
    timeout_seconds: float | None = Field(default=None, gt=0)
    max_attempts: int = Field(default=8, ge=1, le=100)
    training_cutoff: Date | None = None
    base_model: Text | None = None

    @property
    def listed_as(self) -> str:
        """The name under which LiteLLM's list would have its price and limits."""
        if self.base_model is None:
            return self.model
        return self.base_model if "/" in self.base_model else f"{self.model.partition('/')[0]}/{self.base_model}"

    @model_validator(mode="before")
    @classmethod
    def _name_the_endpoint(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        base = given.get("api_base") or endpoint_of(str(given.get("model")))
        return {**given, "api_base": base.rstrip("/") if isinstance(base, str) else base}

    @model_validator(mode="after")
    def _holds_no_key(self) -> Self:
        """Checked on the whole, since a message about one field would repeat its value."""
        if self.api_key_env is not None and not _VARIABLE_NAME.fullmatch(self.api_key_env):
            raise ValueError("`api_key_env` takes the name of an environment variable, never the key itself")
        for path, _ in find_written_credentials({"extra_body": self.extra_body}):
            raise ValueError(describe_written_credential(path))
        if self.api_base is not None:
            url = urlsplit(self.api_base)
            if "@" in self.api_base or url.query:
                raise ValueError(CREDENTIALS_IN_ADDRESS)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("`api_base` must be a URL, such as http://localhost:8080/v1")
        return self
