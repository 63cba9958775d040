"""What pages call the metrics."""

_METRICS = {"f1": "F1", "held_out_likelihood": "held-out likelihood", "predicted_edges": "edges", "oct": "OCT"}
_METRICS |= {name: name.upper() for name in ("shd", "nhd", "sid", "auroc", "auprc")}
_METRICS |= {"control_f1": "control F1", "decoys_kept": "decoys kept", "planted_found": "planted found"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)
