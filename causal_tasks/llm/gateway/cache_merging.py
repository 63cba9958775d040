"""This module adds the replies and the spending of one cache to another."""

from typing import NamedTuple

from causal_tasks.llm.gateway.cache import ReplyCache


class MergedReplies(NamedTuple):
    """`MergedReplies` hold the number of replies that were added, and the keys of those that differ."""

    added: int
    different_keys: list[str]


def merge_cache(target: ReplyCache, source: ReplyCache) -> MergedReplies:
    """Add what `source` has and `target` lacks, in one transaction. Doing so again changes nothing.

    A stored reply is never replaced, since stored results rest on it. Each account ends with all that either cache has
    spent, and what both have on record counts once.
    """
    with target.database:
        replies = _merge_replies(target, source)
        _merge_spending(target, source)
    return replies


def _merge_replies(target: ReplyCache, source: ReplyCache) -> MergedReplies:
    added_keys = set()
    different_keys = []
    for key, request, reply in source.database.execute("SELECT key, request, reply FROM replies ORDER BY key"):
        stored = target.get(key)
        if stored is None:
            target.database.execute("INSERT INTO replies VALUES (?, ?, ?)", (key, request, reply))
            added_keys.add(key)
        elif stored.text != source.database.parse_json(reply)["text"]:
            different_keys.append(key)

    # These two tables lead to the replies that earlier releases stored under other keys.
    aliases = source.database.execute("SELECT key, stored_key FROM other_keys")
    new_aliases = [(key, stored_key) for key, stored_key in aliases if stored_key in added_keys]
    target.database.executemany("INSERT OR IGNORE INTO other_keys VALUES (?, ?)", new_aliases)
    endpoints = source.database.execute("SELECT key, api_base FROM unnamed_endpoints")
    new_endpoints = [(key, api_base) for key, api_base in endpoints if key in added_keys]
    target.database.executemany("INSERT OR IGNORE INTO unnamed_endpoints VALUES (?, ?)", new_endpoints)
    return MergedReplies(len(added_keys), different_keys)


def _merge_spending(target: ReplyCache, source: ReplyCache) -> None:
    """Keep the later revision of each spender's row, and add the requests that may still count towards rate limits."""
    target.database.executemany(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET revision = excluded.revision, requests = excluded.requests, usd = excluded.usd "
        "WHERE excluded.revision > revision",
        source.database.execute("SELECT account, spender, revision, requests, usd FROM spending").fetchall(),
    )
    known_requests = set(target.database.execute("SELECT account, sent FROM recent_requests"))
    requests = source.database.execute("SELECT account, sent, tokens FROM recent_requests")
    new_requests = [request for request in requests if request[:2] not in known_requests]
    target.database.executemany("INSERT INTO recent_requests VALUES (NULL, ?, ?, ?)", new_requests)
