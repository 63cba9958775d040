"""This package splits a sweep into shards, which run on their own and are merged afterwards."""
