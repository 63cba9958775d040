"""A page's pictures and tables as the files and tags by which MLflow's UI finds them.

MLflow's own `log_image` and `log_table` add to what is there, so a write that was tried again would double them.
"""

import io
import json
import uuid

import pandas as pd
from PIL import Image

from dashboards.mlflow.ui.pages import GRAPH_IMAGE, Page

_THUMBNAIL_PIXELS = 256


def render_page_files(page: Page, run_id: str, timestamp: int) -> dict[str, bytes]:
    """Return the files of its pictures and tables, under names that are the same every time."""
    files = {}
    for step, draw in page.images.items():
        image = draw()
        name = f"images/{GRAPH_IMAGE}+step+{step}+timestamp+{timestamp}+{uuid.uuid5(uuid.NAMESPACE_OID, run_id)}"
        files[f"{name}.png"] = _encode(image, "png")
        image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        files[f"{name}+compressed.webp"] = _encode(image, "webp")
    for name, table in page.tables.items():
        files[name] = pd.DataFrame(dict(table)).to_json(orient="split", index=False).encode()
    return files


def list_page_tags(page: Page) -> dict[str, str]:
    """Return the tags that tell the UI of its pictures and tables."""
    tags = {}
    if page.images:
        tags["mlflow.loggedImages"] = "True"
    if page.tables:
        tags["mlflow.loggedArtifacts"] = json.dumps([{"path": name, "type": "table"} for name in page.tables])
    return tags


def _encode(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()
