"""This package asks language models, through a chat interface with a cache, rate limits and spending caps."""
