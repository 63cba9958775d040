"""This module defines what writers read from an MLflow store and write to it, in MLflow's own terms and limits."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import Field, StringConstraints

# MLflow chooses the ids of runs that its client makes, so a run is recognised by this tag: "identity/revision".
CONTENT_TAG = "causal_sweeps.content"
CONFIGURATION_TAG = "configuration"
NAME_TAG = "mlflow.runName"
DESCRIPTION_TAG = "mlflow.note.content"
# The UI hides tags that start with "mlflow.".
MARK_TAG = "mlflow.causal_sweeps.mark"
# This tag holds the hash of the description that we wrote. Any other description is the user's note.
DESCRIPTION_HASH_TAG = "mlflow.causal_sweeps.described"
# A run whose files are drawn on demand has tags with this prefix, followed by 0, 1 and so on.
PACKED_TAG_PREFIX = "mlflow.causal_sweeps.packed."
# An address with this prefix before `file:` names a local folder whose runs may have such files.
DRAWING_PREFIX = "causal-sweeps+"
# A `StoredRun` is made from these tags.
STORED_RUN_TAGS = (CONTENT_TAG, MARK_TAG, CONFIGURATION_TAG, DESCRIPTION_TAG, DESCRIPTION_HASH_TAG)

# Every data set that a run names has these properties.
DATASET_SOURCE_TYPE = "code"
DATASET_SOURCE = "{}"
DATASET_TAGS = {"mlflow.data.context": "discovery"}

# These lengths keep within the limits of every MLflow server.
MAX_NAME_LENGTH = 250
MAX_DATASET_NAME_LENGTH = 400
MAX_VALUE_LENGTH = 5000
_MAX_NOTE_LENGTH = 8000
_REFUSED_IN_NAMES = re.compile(r"[^\w.\- ]")
_CUT_NOTICE = " [cut]"

# Our server checks what it is sent against these types, as MLflow's own routes check theirs.
RunStatus = Literal["SCHEDULED", "RUNNING", "FINISHED", "FAILED", "KILLED"]
RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
_Name = Annotated[str, StringConstraints(pattern=r"^[\w\- ][\w.\- ]*$", max_length=MAX_NAME_LENGTH)]
_Value = Annotated[str, StringConstraints(max_length=_MAX_NOTE_LENGTH)]
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_DatasetName = Annotated[str, StringConstraints(max_length=MAX_DATASET_NAME_LENGTH)]
_Digest = Annotated[str, StringConstraints(max_length=36)]


@dataclass
class RunRows:
    """`RunRows` hold all that the store's tables hold of one run. Times are in milliseconds since the epoch.

    Attributes:
        end_time: The time of the end, or None while the run is running.
        metrics: The name, value and step of every point of every metric.
        dataset: The name and the digest of the run's data set.
    """

    run_id: RunId
    name: Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]
    status: RunStatus
    start_time: _Integer
    end_time: _Integer | None
    parameters: dict[_Name, _Value]
    metrics: list[tuple[_Name, float, _Integer]]
    tags: dict[_Name, _Value]
    dataset: tuple[_DatasetName, _Digest] | None


@dataclass
class Changes:
    """`Changes` are made to one experiment.

    Attributes:
        runs: The runs to write. One that exists gets these parameters and metrics, and keeps its other tags.
        tags: The tags to set on runs that exist, by the run's id. `NAME_TAG` renames the run.
        deleted: The ids of the runs to delete. As in the UI, they can be restored.
    """

    runs: list[RunRows] = field(default_factory=list)
    tags: dict[RunId, dict[_Name, _Value]] = field(default_factory=dict)
    deleted: list[RunId] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.runs or self.tags or self.deleted)


class StoredRun(NamedTuple):
    """A `StoredRun` describes a run that a sweep has written to MLflow.

    Attributes:
        content: The identity and the revision of the `Run` that it was written from, with a slash between them.
        mark: The mark of the workspace that wrote it, or "" if it has none.
        has_configuration_tag: Whether it has the tag by which its summary links to it.
        user_note: Its description, if the user wrote that.
    """

    run_id: str
    name: str
    status: str
    start_time: int
    artifact_uri: str
    is_deleted: bool
    content: str
    mark: str
    has_configuration_tag: bool
    user_note: str

    @classmethod
    def from_tags(cls, tags: Mapping[str, str], **attributes: Any) -> "StoredRun":
        """Describe the run that has these tags, and these values of the attributes up to `is_deleted`."""
        description = tags.get(DESCRIPTION_TAG, "")
        is_edited = DESCRIPTION_HASH_TAG in tags and tags[DESCRIPTION_HASH_TAG] != hash_text(description)
        return cls(
            **attributes,
            content=tags.get(CONTENT_TAG, ""),
            mark=tags.get(MARK_TAG, ""),
            has_configuration_tag=CONFIGURATION_TAG in tags,
            user_note=description if is_edited else "",
        )

    @property
    def identity(self) -> str:
        """This key says what the run stands for, such as a trial."""
        return self.content.partition("/")[0]

    @property
    def revision(self) -> str:
        """This key says which version of that it holds."""
        return self.content.partition("/")[2]


class BulkWriter(Protocol):
    """A `BulkWriter` reads and changes many runs at once. MLflow's client has no call for that."""

    @property
    def draws_served_files(self) -> bool:
        """This is true if the writer's server draws the files of the runs whose files it serves."""

    def read_runs(self, experiment_id: str, run_ids: Sequence[str] | None = None) -> list[StoredRun]:
        """Return the runs that sweeps have written to an experiment, deleted or not, or only those with these ids."""

    def apply(self, experiment_id: str, changes: Changes) -> None:
        """Make all of the changes, or none of them."""


def locate_run_files(experiment_location: str, run_id: str) -> str:
    """Return the address that MLflow gives to the files of a run, given that of its experiment's files."""
    return f"{experiment_location.rstrip('/')}/{run_id}/artifacts"


@lru_cache(maxsize=10_000)
def clean_name(name: str) -> str:
    """Return a name that MLflow accepts. One refused character would lose the whole batch."""
    return _REFUSED_IN_NAMES.sub("_", name).strip(".")[:MAX_NAME_LENGTH] or "_"


def clean_value(value: object) -> str:
    """Return a value as text that MLflow accepts, with a notice if it had to be cut."""
    text = str(value).replace("\0", " ").encode(errors="replace").decode()
    if len(text) <= MAX_VALUE_LENGTH:
        return text
    return text[: MAX_VALUE_LENGTH - len(_CUT_NOTICE)] + _CUT_NOTICE


def hash_text(text: str) -> str:
    """Return a short hash of a text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
