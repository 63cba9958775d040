"""This module gives metrics the names under which readers see them."""

_DISPLAY_NAMES = {
    "auprc": "AUPRC",
    "auroc": "AUROC",
    "control_f1": "control F1",
    "decoys_kept": "decoys kept",
    "f1": "F1",
    "held_out_likelihood": "held-out likelihood",
    "nhd": "NHD",
    "oct": "OCT",
    "planted_found": "planted found",
    "predicted_edges": "edges",
    "shd": "SHD",
    "sid": "SID",
}


def format_metric_name(metric: str) -> str:
    """Return a metric's name for readers, which by default is the name of its column."""
    return _DISPLAY_NAMES.get(metric, metric)
