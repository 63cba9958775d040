"""This package keeps a sweep's spec, modules and files as they were when it ran, in a form that works elsewhere."""
