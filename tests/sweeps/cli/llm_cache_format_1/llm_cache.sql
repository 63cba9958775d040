BEGIN TRANSACTION;
CREATE TABLE accounts (name TEXT PRIMARY KEY, requests INTEGER NOT NULL, usd REAL NOT NULL);
INSERT INTO "accounts" VALUES('study/main',2,0.25);
CREATE TABLE recent_requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT NOT NULL, sent REAL NOT NULL, tokens INTEGER NOT NULL
    );
CREATE TABLE replies (key TEXT PRIMARY KEY, request TEXT NOT NULL, reply TEXT NOT NULL);
INSERT INTO "replies" VALUES('0948960e211670f772bba7219ff904235c726f9391f30488b7138c4995aa4287','{"model": "openai/local", "api_base": "http://localhost:8080/v1", "temperature": 0.5, "messages": [{"role": "user", "content": "Does \u03b2 cause \u03b3?"}], "schema": {"type": "object"}, "room": 64, "repeat": 1}','{"text": "Yes: \u03b2 \u2192 \u03b3.", "finish_reason": "stop", "prompt_tokens": 9, "completion_tokens": 7, "usd": 0.25}');
INSERT INTO "replies" VALUES('fa4aacfb1cd6ca724ca3e8eb249c841277064db0d4e9d82851b26c58fb3d6927','{"model": "openai/local", "api_base": "http://localhost:8080/v1", "temperature": 0.5, "messages": [{"role": "user", "content": "A second question"}], "schema": null, "room": 512, "repeat": 0}','{"text": "An ans", "finish_reason": "length", "prompt_tokens": 9, "completion_tokens": 2, "usd": null}');
CREATE INDEX by_time ON recent_requests (sent);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 1;
