"""This module reads a sweep from the ledger, to rank it on the leaderboard."""

from dashboards.statistics.standings import LeaderboardScores
from sweeps.storage.leaderboard.joining import join_scores
from sweeps.storage.leaderboard.published import read_published
from sweeps.storage.leaderboard.rows import build_score_rows
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace


def read_leaderboard_scores(name: str | None, workspace: Workspace) -> LeaderboardScores:
    """Return the published scores, joined by those of a sweep if one is named.

    Raises:
        InputError: If the workspace has no such sweep.
    """
    if name is None:
        return join_scores(read_published())
    with Ledger(workspace) as ledger:
        _, details = ledger.read_spec(name)
        own = build_score_rows(ledger.read_records(name), ledger.read_trials(name))
    return join_scores(read_published(), own, details.get("software"))
