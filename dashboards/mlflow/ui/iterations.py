"""An agent's graphs as one page to step through. It has no script: radio buttons choose what shows."""

import base64
import re
from collections.abc import Mapping

ITERATIONS_FILE = "iterations.html"
_PICTURE = re.compile(r"iterations/(\d+)/graph\.svg")
_STYLE = """
body { display: flex; flex-wrap: wrap; align-items: center; gap: 4px; margin: 8px; font: 14px sans-serif }
label { padding-right: 10px }
div { display: none; order: 1; width: 100% }
img { max-width: 100%; max-height: calc(100vh - 60px) }
input:checked + label { font-weight: bold }
input:checked + label + div { display: block }
"""


def iterations_page(files: Mapping[str, bytes], returned: int) -> dict[str, str]:
    """By its file name, if those files have iterations. It opens on the one that was `returned`."""
    steps = sorted((int(found[1]), svg) for path, svg in files.items() if (found := _PICTURE.fullmatch(path)))
    parts = [
        f'<input type="radio" name="step" id="step-{at}"{" checked autofocus" * (at == returned)}>'
        f'<label for="step-{at}">{at}{" (returned)" * (at == returned)}</label>'
        f'<div><img alt="Iteration {at}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"></div>'
        for at, svg in steps
    ]
    page = f'<!doctype html><meta charset="utf-8"><style>{_STYLE}</style><body>Iteration {"".join(parts)}'
    return {ITERATIONS_FILE: page} if steps else {}
