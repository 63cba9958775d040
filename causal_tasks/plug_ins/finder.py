"""Importing modules from the source that was read earlier, whatever is on the disk or the search path now."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from causal_tasks.plug_ins.sources import OWN_PACKAGES, Source, Sources, find_file, is_installed


class SourceFinder:
    """A finder for `sys.meta_path`. It serves the user's own Python files among `sources`, and no library's."""

    def __init__(self, sources: Sources) -> None:
        self.sources = {
            name: source
            for name, source in sources.items()
            if source.path.suffix == ".py"
            and not is_installed(source.path)
            and name.partition(".")[0] not in OWN_PACKAGES
        }

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return how to import that module, or None to leave it to the other finders."""
        if source := self.sources.get(name):
            # `__file__` stays the user's own file, or its copy on this node, so that data beside it are found.
            location = source.path if source.path.exists() else find_file(name) or source.path
            return spec_from_file_location(name, location, loader=_SourceLoader(name, str(location), source))
        if any(each.startswith(f"{name}.") for each in self.sources) and not PathFinder.find_spec(name, path):
            # This node lacks a package that has no `__init__.py`.
            return None if find_file(name) else ModuleSpec(name, None, is_package=True)
        return None

    def unload_others(self) -> None:
        """Unload the modules of these names that were loaded from other code, and those that may refer to them."""
        loaded = {name: sys.modules[name] for name in self.sources if name in sys.modules}
        outdated = [name for name, module in loaded.items() if not _is_loaded_from(module, self.sources[name])]
        if not outdated:
            return
        for name, module in loaded.items():
            if name in outdated or isinstance(module.__loader__, _SourceLoader):
                del sys.modules[name]
                # `from package import module` would still find it as an attribute.
                package, _, last = name.rpartition(".")
                if getattr(sys.modules.get(package), last, None) is module:
                    delattr(sys.modules[package], last)

    def order_search_path(self) -> None:
        """Put each module's folder ahead of any other that has its name, for the processes that a plug-in starts."""
        for name, source in self.sources.items():
            if "." in name or not source.path.exists():
                continue
            folder = str(source.path.parents[1] if source.path.stem == "__init__" else source.path.parent)
            for position, entry in enumerate(sys.path):
                spec = PathFinder.find_spec(name, [entry])
                if spec and spec.origin:
                    if Path(spec.origin) != source.path:
                        sys.path.insert(position, folder)
                    break


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: Source) -> None:
        super().__init__(name, path)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source.content, self.path)


def _is_loaded_from(module: ModuleType, source: Source) -> bool:
    if isinstance(module.__loader__, _SourceLoader):
        return module.__loader__.source == source
    # The user imported it, and its file is all that tells which code it has.
    file = Path(getattr(module, "__file__", None) or "")
    return file.is_file() and file.read_bytes() == source.content
