"""This module defines an LLM's settings: those that shape its replies, and those that govern how it is reached."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from causal_tasks.dates import Date
from causal_tasks.llm.credentials import describe_written_credential, find_written_credentials, remove_credentials
from causal_tasks.llm.providers.endpoints import find_endpoint
from causal_tasks.parameters import Parameters, Text

CREDENTIALS_IN_ADDRESS = "`api_base` is stored with results, so it may hold no credentials; use `api_key_env`"
# A long name must be in capitals, since it could otherwise be a key.
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,29}|[A-Z_][A-Z0-9_]*")


class Model(Parameters):
    """A `Model` holds the settings that shape a reply, and so are part of its key in the cache.

    A setting that is None is left to the provider.
    """

    model: Text = Field(min_length=1)
    api_base: Text | None = None
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: Text | None = None
    json_schema: Literal["auto", False] = "auto"
    extra_body: dict[str, Any] | None = None

    def to_model(self) -> "Model":
        """Return a plain `Model` with only the settings that shape a reply, and so with no credential."""
        settings = {name: getattr(self, name) for name in Model.model_fields}
        if self.extra_body:
            settings["extra_body"] = remove_credentials(self.extra_body) or None
        return Model(**settings)


class Price(Parameters):
    """A `Price` gives the US dollars that a million tokens cost, in the prompt and in the reply."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def compute_cost(self, prompt_tokens: int, completion_tokens: int) -> float:
        """Return the dollars that so many tokens cost."""
        return (prompt_tokens * self.input + completion_tokens * self.output) / 1e6


class Llm(Model):
    """An `Llm` adds to a `Model` the settings that do not shape replies, such as its rate limits, caps and price."""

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
    service_tier: Text | None = None

    @property
    def requested_tier(self) -> str:
        """Requests ask for this service tier, by `service_tier` or in `extra_body`. It is empty if they name none."""
        extra_body = self.extra_body or {}
        return str(extra_body.get("service_tier") or extra_body.get("serviceTier") or self.service_tier or "")

    @property
    def listed_name(self) -> str:
        """LiteLLM's list of models would have this LLM's price and limits under this name."""
        if self.base_model is None:
            return self.model
        if "/" in self.base_model:
            return self.base_model
        provider = self.model.partition("/")[0]
        return f"{provider}/{self.base_model}"

    @model_validator(mode="before")
    @classmethod
    def _fill_in_endpoint(cls, settings: Any) -> Any:
        """Take `api_base` from the environment if it is not set, so that the endpoint is part of a reply's key."""
        if not isinstance(settings, Mapping):
            return settings
        api_base = settings.get("api_base") or find_endpoint(str(settings.get("model")))
        if isinstance(api_base, str):
            api_base = api_base.rstrip("/")
        return {**settings, "api_base": api_base}

    @model_validator(mode="after")
    def _check_has_one_tier(self) -> Self:
        if self.service_tier and self.service_tier != self.requested_tier:
            raise ValueError("`service_tier` and `extra_body` name different tiers; remove the one in `extra_body`")
        return self

    @model_validator(mode="after")
    def _check_has_no_credentials(self) -> Self:
        """Refuse credentials in any setting. A field's own validator would repeat the value in its message."""
        if self.api_key_env is not None and not _VARIABLE_NAME.fullmatch(self.api_key_env):
            raise ValueError("`api_key_env` takes the name of an environment variable, never the key itself")
        if credential := next(find_written_credentials({"extra_body": self.extra_body}), None):
            path, _ = credential
            raise ValueError(describe_written_credential(path))
        if self.api_base is not None:
            url = urlsplit(self.api_base)
            if "@" in self.api_base or url.query:
                raise ValueError(CREDENTIALS_IN_ADDRESS)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("`api_base` must be a URL, such as http://localhost:8080/v1")
        return self
