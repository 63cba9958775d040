"""This module picks a sample of trials that is spread over a sweep's configurations."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from causal_tasks.randomness import shuffle_by_seed
from causal_tasks.records import TrialRecord


def sample_records(records: Sequence[TrialRecord], size: int, seed: int = 0) -> list[TrialRecord]:
    """Return `size` of the records, or all if there are no more, in their own order.

    No configuration gets a second trial before every one has a first. Where that leaves a choice, it goes to the
    methods and then the data sets that have been picked least often, and is otherwise made at random.
    """
    if size >= len(records):
        return list(records)
    records_by_key = {record.key: record for record in records}
    # Round n holds the nth trial of each configuration, by method and data set.
    rounds: dict[int, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    configuration_counts = Counter[str]()
    for key in shuffle_by_seed(records_by_key, seed, "sample to verify"):
        labels = records_by_key[key].labels
        configuration = labels.make_configuration_key()
        rounds[configuration_counts[configuration]][labels.method, labels.dataset].append(key)
        configuration_counts[configuration] += 1

    picked: set[str] = set()
    method_counts = Counter[str]()
    dataset_counts = Counter[str]()
    for groups in rounds.values():
        while groups and len(picked) < size:
            method, dataset = min(groups, key=lambda group: (method_counts[group[0]], dataset_counts[group[1]]))
            picked.add(groups[method, dataset].pop())
            method_counts[method] += 1
            dataset_counts[dataset] += 1
            if not groups[method, dataset]:
                del groups[method, dataset]
    return [record for record in records if record.key in picked]
