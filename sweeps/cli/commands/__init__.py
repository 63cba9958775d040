"""This package has a file for each command, in a subpackage for each heading of `--help`.

A command's file declares it as `COMMAND`. To add a command, write such a file and list it in `groups.py`.
"""
