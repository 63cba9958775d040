"""This package stands between callers and an LLM: it caches replies, and enforces rate limits and spending caps."""
