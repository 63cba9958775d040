"""Finding the passages of a user's documents that bear on each pair of variables."""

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

Evidence = Mapping[frozenset[str], list[Passage]]


class Retrieval(Parameters):
    """All that determines what is found. `documents` is a hash of the passages, which are not stored with it."""

    embedder: Model
    documents: str
    count: int
    passages: tuple[Passage, ...] = Field(default=(), exclude=True)

    def evidence(self, chat: Chat, topic: Topic) -> Evidence:
        """The nearest by cosine to a sentence that links the two. `chat` reaches the embedder."""
        glossed = {name: f"{name} ({text})" if text else name for name, text in topic.variables.items()}
        pairs = list(combinations(sorted(glossed), 2))
        queries = [f"The causal link between {glossed[a]} and {glossed[b]}" for a, b in pairs]
        by_file = [[passage.text for passage in group] for _, group in groupby(self.passages, lambda p: p.file)]
        vectors = embed(chat, [queries, *by_file])
        # A dry run only counts tokens, for which any passages do.
        vectors = np.ones((len(pairs) + len(self.passages), 1)) if vectors is None else vectors
        found = {}
        for pair, query in zip(pairs, vectors, strict=False):
            # Rounded, so that the last digits of a sum cannot change a prompt.
            nearest = np.argsort(-np.round(vectors[len(pairs) :] @ query, 6), kind="stable")[: self.count]
            found[frozenset(pair)] = [self.passages[number] for number in nearest]
        return found


class RetrievalSettings(Parameters):
    """As a user writes it. `embedder` is a model's name, or its settings as for an LLM."""

    folder: Text
    embedder: Llm
    passages: int = Field(default=3, ge=1, le=50)

    @field_validator("embedder", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given

    @field_validator("folder", mode="before")
    @classmethod
    def _path_as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, Path) else given

    def read(self, folder: Path) -> Retrieval:
        passages = read_passages(folder)
        digest = hashlib.sha256(json.dumps(passages).encode()).hexdigest()
        return Retrieval(embedder=self.embedder.identity(), documents=digest, count=self.passages, passages=passages)
