"""This module defines the ledger's tables, as the steps that build them."""

from causal_tasks.io.database import Migration
from sweeps.storage.migrations.credentials import remove_stored_credentials
from sweeps.storage.migrations.format_9 import migrate_to_format_9
from sweeps.storage.migrations.plug_in_keys import migrate_to_format_11

# Step i takes a ledger from version i to i + 1. A released step never changes; add another.
MIGRATIONS: tuple[Migration, ...] = (
    """
    CREATE TABLE sweeps (name TEXT PRIMARY KEY, spec TEXT NOT NULL, planned REAL NOT NULL);
    CREATE TABLE recipes (key TEXT PRIMARY KEY, content TEXT NOT NULL);
    CREATE TABLE trials (
        key TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        task TEXT NOT NULL,
        labels TEXT NOT NULL,
        status TEXT NOT NULL DEFAULT 'pending',
        time_limit REAL,
        outcome TEXT
    );
    CREATE TABLE steps (
        trial TEXT NOT NULL REFERENCES trials, step INTEGER NOT NULL, metrics TEXT NOT NULL, PRIMARY KEY (trial, step)
    );
    CREATE TABLE sweep_trials (
        sweep TEXT NOT NULL REFERENCES sweeps,
        position INTEGER NOT NULL,
        trial TEXT NOT NULL REFERENCES trials,
        labels TEXT NOT NULL,
        PRIMARY KEY (sweep, position)
    );
    """,
    "CREATE TABLE asked_priors (key TEXT PRIMARY KEY, prior TEXT NOT NULL, metrics TEXT NOT NULL);",
    """
    ALTER TABLE sweeps ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
    CREATE TABLE tuning_runs (
        sweep TEXT NOT NULL, identity TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (sweep, identity)
    );
    """,
    # No table changes, but outcomes, recipes and settings have fields that earlier releases cannot read.
    "SELECT 1;",
    # The new column says whether a prior is what today's rules make of its replies.
    "ALTER TABLE asked_priors ADD COLUMN is_checked INTEGER NOT NULL DEFAULT 0;",
    # No table changes, but outcomes have `evidence` and recipes have `controls`, which earlier releases cannot read.
    "SELECT 1;",
    # The MLflow runs of these sweeps carry no workspace's mark.
    "CREATE TABLE sweeps_before_marks AS SELECT name FROM sweeps;",
    remove_stored_credentials,
    migrate_to_format_9,
    # A shard has only its own trials in `sweep_trials`, and keeps the whole sweep here for the merge.
    """
    CREATE TABLE shard_plans (
        sweep TEXT PRIMARY KEY REFERENCES sweeps, shards BLOB NOT NULL, trials BLOB NOT NULL, recipes BLOB NOT NULL
    );
    """,
    migrate_to_format_11,
)
