"""This module turns a page's pictures and tables into the files and tags by which MLflow's UI finds them.

MLflow's own `log_image` and `log_table` add to what is there, so a write that was tried again would double them.
"""

import io
import json
import uuid

import pandas as pd
from PIL import Image

from dashboards.mlflow.ui.pages import GRAPH_IMAGE_KEY, Page

_THUMBNAIL_PIXELS = 256


def render_page_files(page: Page, run_id: str, timestamp: int) -> dict[str, bytes]:
    """Return the files of a page's pictures and tables, under names that are the same every time."""
    files = {}
    image_id = uuid.uuid5(uuid.NAMESPACE_OID, run_id)
    for step, draw in page.images.items():
        image = draw()
        stem = f"images/{GRAPH_IMAGE_KEY}+step+{step}+timestamp+{timestamp}+{image_id}"
        files[f"{stem}.png"] = _encode_image(image, "png")
        image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        files[f"{stem}+compressed.webp"] = _encode_image(image, "webp")
    for name, table in page.tables.items():
        files[name] = pd.DataFrame(dict(table)).to_json(orient="split", index=False).encode()
    return files


def list_page_tags(page: Page) -> dict[str, str]:
    """Return the tags that tell the UI about a page's pictures and tables."""
    tags = {}
    if page.images:
        tags["mlflow.loggedImages"] = "True"
    if page.tables:
        tags["mlflow.loggedArtifacts"] = json.dumps([{"path": name, "type": "table"} for name in page.tables])
    return tags


def _encode_image(image: Image.Image, file_format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format)
    return buffer.getvalue()
