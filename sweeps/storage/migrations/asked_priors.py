"""This module checks the LLM priors of the first release, which matched names loosely and kept unanswered priors."""

import json
import logging
import sqlite3

from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.dry_run import DryRunChat
from causal_tasks.llm.prompts.questions import is_mostly_unanswered
from causal_tasks.llm.settings import Llm
from causal_tasks.priors.elicitation.recipe import Elicitation
from causal_tasks.priors.prior import Prior
from sweeps.spec.recipes import PriorRecipe
from sweeps.storage.workspace import Workspace

_logger = logging.getLogger(__name__)


def retire_misread_priors(database: sqlite3.Connection, workspace: Workspace) -> None:
    """Forget each unchecked prior that its cached replies no longer give, and mark its trials as outdated.

    Those trials stay readable. The next run of their spec makes the prior again from the cache, and repeats them.
    """
    rows = database.execute("SELECT key, prior, metrics FROM asked_priors WHERE NOT is_checked").fetchall()
    if not rows:
        return
    query = "SELECT key, content FROM recipes WHERE json_extract(content, '$.asked') IS NOT NULL"
    recipes = {key: PriorRecipe.model_validate_json(content) for key, content in database.execute(query)}
    with ReplyCache(workspace.folder) as cache:
        for key, prior, metrics in rows:
            recipe_keys = [recipe_key for recipe_key, recipe in recipes.items() if recipe.asked_key == key]
            elicitation = recipes[recipe_keys[0]].asked if recipe_keys else None
            if elicitation is None:
                continue
            transcript = workspace.read_transcript(key)
            has_replies = bool(transcript) and all(cache.get(entry["key"]) for entry in transcript)
            is_misread = has_replies and _gives_another_prior(elicitation, cache, Prior(**json.loads(prior)))
            if not is_misread and not is_mostly_unanswered(json.loads(metrics)):
                continue
            message = "A stored prior of %r was mostly unanswered, or misread. Its trials run again."
            _logger.warning(message, elicitation.model.model)
            _retire_prior(database, key, recipe_keys)


def _retire_prior(database: sqlite3.Connection, key: str, recipe_keys: list[str]) -> None:
    database.execute("DELETE FROM asked_priors WHERE key = ?", (key,))
    for recipe_key in recipe_keys:
        database.execute("UPDATE trials SET is_outdated = 1 WHERE json_extract(task, '$.prior') = ?", (recipe_key,))


def _gives_another_prior(elicitation: Elicitation, cache: ReplyCache, stored: Prior) -> bool:
    """Return whether asking again from the cache gives another prior, or needs a reply that is not there."""
    if elicitation.retrieval:
        # The documents are not stored, so the prompts cannot be written again.
        return False
    chat = DryRunChat(cache, Llm(**elicitation.model.model_dump()))
    try:
        return elicitation.run(chat).prior != stored
    except Blocked:
        return True
