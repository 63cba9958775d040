"""Libraries are found from the lists of files of what is installed, as Python itself finds them."""

from importlib import metadata

import pytest

from causal_tasks import libraries


@pytest.mark.parametrize(
    ("files", "modules"),
    [
        ({"top_level.txt": "one\ntwo\n", "RECORD": "other/__init__.py,,\n"}, {"one", "two"}),
        ({"RECORD": "pack/a/b.py,sha256=x,1\nalone.py,,\nfast.abi3.so,,\n"}, {"pack", "alone", "fast"}),
        ({"RECORD": "../../bin/tool.py,,\nshare/notes.txt,,\nx-1.dist-info/RECORD,,\n__pycache__/a.pyc,,\n"}, set()),
        ({}, set()),
    ],
)
def test_a_distributions_modules_are_those_that_it_declares_or_else_installs(tmp_path, files, modules):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert libraries._list_top_level_modules(metadata.Distribution.at(tmp_path)) == modules


@pytest.mark.slow
def test_every_library_is_the_one_that_python_names():
    expected = metadata.packages_distributions()
    found = libraries.find_libraries({})
    assert len(found) > 10
    for module in {library.module for library in found}:
        assert {library.name for library in found if library.module == module} == set(expected[module])
