"""This module asks for embeddings through a `Chat`, so that they share its cache, rate limits and caps."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import FILTERED, Chat, Request

# A model whose name starts with this runs in the present process.
LOCAL_PREFIX = "local/"
_EMBEDDING_ROLE = "embed"
_TEXTS_PER_REQUEST = 16
# Vectors are stored as little-endian 32-bit floats.
_STORED_DTYPE = "<f4"
# This keeps a vector of zeros from being divided by zero.
_MIN_NORM = 1e-30


def is_embedding(request: Request) -> bool:
    """Return whether a request asks for embeddings and not for text."""
    return request.messages[0]["role"] == _EMBEDDING_ROLE


def encode_vectors(vectors: Any) -> str:
    """Return vectors in Base64, so that they can be the text of a `Reply`."""
    return base64.b64encode(np.asarray(vectors, dtype=_STORED_DTYPE).tobytes()).decode()


def _decode_vectors(text: str, count: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), _STORED_DTYPE).reshape(count, -1)


def embed(chat: Chat, groups: Sequence[Sequence[str]]) -> np.ndarray | None:
    """Return the unit-length embedding of each text.

    Args:
        chat: A chat that reaches an embedding model.
        groups: The texts, in groups. No request spans two groups, so adding a group leaves the others cached.

    Returns:
        A matrix with a row for each text, or None in a dry run whose cache lacks some of the vectors.

    Raises:
        InputError: If the provider refuses some of the texts.
    """
    requests = []
    for group in groups:
        for start in range(0, len(group), _TEXTS_PER_REQUEST):
            texts = group[start : start + _TEXTS_PER_REQUEST]
            messages = tuple({"role": _EMBEDDING_ROLE, "content": text} for text in texts)
            requests.append(Request(messages, room=0))
    replies = chat(requests)
    if not all(reply.text for reply in replies):
        if any(reply.finish_reason == FILTERED for reply in replies):
            raise InputError("The embedding model's provider refused some passages as against its content policy.")
        return None
    batches = [
        _decode_vectors(reply.text, len(request.messages)) for request, reply in zip(requests, replies, strict=True)
    ]
    vectors = np.vstack(batches).astype(np.float64)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, _MIN_NORM))


@cache
def load_local_model(name: str) -> Any:
    """Load a sentence-transformers model from Hugging Face or from a folder.

    Raises:
        InputError: If the library is not installed, or the model cannot be loaded.
    """
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(f"{name} needs an extra. In the project's folder: pip install '.[embeddings]'") from None
    try:
        return SentenceTransformer(name.removeprefix(LOCAL_PREFIX), device="cpu")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the embedding model {name}: {str(error).splitlines()[0]}") from None
