"""This module finds the passages of a user's documents that bear on each pair of variables."""

import hashlib
import json
from collections.abc import Mapping
from itertools import combinations, groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from causal_tasks.io.documents import Passage, read_passages
from causal_tasks.llm.chat import Chat
from causal_tasks.llm.embeddings import embed
from causal_tasks.llm.prompts.topic import Topic
from causal_tasks.llm.settings import Llm, Model
from causal_tasks.parameters import Parameters, Text

# Similarities are rounded, so that the last digits of a sum cannot change a prompt.
_SIMILARITY_DECIMALS = 6

PassagesByPair = Mapping[frozenset[str], list[Passage]]


class Retrieval(Parameters):
    """A `Retrieval` holds all that determines which passages are found.

    Attributes:
        embedder: The embedding model.
        documents: A hash of the passages.
        count: The number of passages to find for each pair of variables.
        passages: The passages themselves. They are left out of dumps, where their hash stands for them.
    """

    embedder: Model
    documents: str
    count: int
    passages: tuple[Passage, ...] = Field(default=(), exclude=True)

    def find_passages(self, chat: Chat, topic: Topic) -> PassagesByPair:
        """Return for each pair of variables the passages nearest, by cosine, to a sentence that links the two.

        Args:
            chat: A chat that reaches the embedding model.
            topic: The variables and their descriptions.
        """
        labels = {name: f"{name} ({text})" if text else name for name, text in topic.variables.items()}
        pairs = list(combinations(sorted(labels), 2))
        queries = [f"The causal link between {labels[a]} and {labels[b]}" for a, b in pairs]
        texts_by_file = []
        for _, passages in groupby(self.passages, key=lambda passage: passage.file):
            texts_by_file.append([passage.text for passage in passages])

        vectors = embed(chat, [queries, *texts_by_file])
        if vectors is None:
            # A dry run only counts tokens, for which any passages will do.
            vectors = np.ones((len(pairs) + len(self.passages), 1))
        query_vectors = vectors[: len(pairs)]
        passage_vectors = vectors[len(pairs) :]

        passages_by_pair = {}
        for pair, query_vector in zip(pairs, query_vectors, strict=True):
            similarities = np.round(passage_vectors @ query_vector, _SIMILARITY_DECIMALS)
            nearest = np.argsort(-similarities, kind="stable")[: self.count]
            passages_by_pair[frozenset(pair)] = [self.passages[index] for index in nearest]
        return passages_by_pair


class RetrievalSettings(Parameters):
    """`RetrievalSettings` hold the `retrieval` setting as a user writes it.

    Attributes:
        folder: The folder of documents.
        embedder: The embedding model's name, or its settings as for an LLM.
        passages: The number of passages to find for each pair of variables.
    """

    folder: Text
    embedder: Llm
    passages: int = Field(default=3, ge=1, le=50)

    @field_validator("embedder", mode="before")
    @classmethod
    def _accept_model_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @field_validator("folder", mode="before")
    @classmethod
    def _accept_path(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    def read(self, folder: Path) -> Retrieval:
        """Read the documents in `folder`, which is this setting's folder as the caller has resolved it."""
        passages = read_passages(folder)
        digest = hashlib.sha256(json.dumps(passages).encode()).hexdigest()
        return Retrieval(embedder=self.embedder.to_model(), documents=digest, count=self.passages, passages=passages)
