"""This module imports modules from source that was read earlier, whatever is on the disk or the search path now."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from causal_tasks.plug_ins.sources import OWN_PACKAGES, Source, Sources, find_file, is_installed


class SourceFinder:
    """A `SourceFinder` on `sys.meta_path` serves the user's own Python files among `sources`, and no library's."""

    def __init__(self, sources: Sources) -> None:
        self.sources = {name: source for name, source in sources.items() if _is_user_code(name, source)}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return how to import the named module, or None to leave it to the other finders."""
        if source := self.sources.get(name):
            # `__file__` stays the user's own file, or its copy on this node, so that data beside it are found.
            location = source.path
            if not location.exists():
                location = find_file(name) or location
            return spec_from_file_location(name, location, loader=_SourceLoader(name, str(location), source))
        is_parent_package = any(module.startswith(f"{name}.") for module in self.sources)
        if is_parent_package and not PathFinder.find_spec(name, path) and not find_file(name):
            # The package has no `__init__.py` and its folder is not on this node, so an empty package stands in.
            return ModuleSpec(name, None, is_package=True)
        return None

    def unload_outdated_modules(self) -> None:
        """Unload the modules of these names that were loaded from other code, and those that may refer to them."""
        loaded = {name: sys.modules[name] for name in self.sources if name in sys.modules}
        outdated = [name for name, module in loaded.items() if not _is_loaded_from(module, self.sources[name])]
        if not outdated:
            return
        for name, module in loaded.items():
            if name in outdated or isinstance(module.__loader__, _SourceLoader):
                del sys.modules[name]
                # `from package import module` would still find it as an attribute.
                package, _, attribute = name.rpartition(".")
                if getattr(sys.modules.get(package), attribute, None) is module:
                    delattr(sys.modules[package], attribute)

    def order_search_path(self) -> None:
        """Put each module's folder ahead of any other that has its name, for the processes that a plug-in starts."""
        for name, source in self.sources.items():
            if "." not in name and source.path.exists():
                _put_first_on_search_path(name, source.path)


class _SourceLoader(SourceFileLoader):
    """A `_SourceLoader` compiles the content that was read earlier, in place of the file."""

    def __init__(self, name: str, path: str, source: Source) -> None:
        super().__init__(name, path)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        """Compile the stored content, without any cached bytecode."""
        return self.source_to_code(self.source.content, self.path)


def _is_user_code(name: str, source: Source) -> bool:
    return source.path.suffix == ".py" and not is_installed(source.path) and name.partition(".")[0] not in OWN_PACKAGES


def _put_first_on_search_path(name: str, file: Path) -> None:
    """Insert the module's folder into `sys.path` ahead of the first entry that offers that name from another file."""
    folder = file.parents[1] if file.stem == "__init__" else file.parent
    for position, entry in enumerate(sys.path):
        spec = PathFinder.find_spec(name, [entry])
        if spec and spec.origin:
            if Path(spec.origin) != file:
                sys.path.insert(position, str(folder))
            return


def _is_loaded_from(module: ModuleType, source: Source) -> bool:
    if isinstance(module.__loader__, _SourceLoader):
        return module.__loader__.source == source
    # The user imported this module, so its file is all that tells which code it has.
    file = Path(getattr(module, "__file__", None) or "")
    return file.is_file() and file.read_bytes() == source.content
