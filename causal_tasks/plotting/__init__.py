"""This package draws graphs.

`scene` decides what a picture shows, as the plain shapes of `shapes`. The backends `svg`, `figure` (Matplotlib) and
`bitmap` (Pillow) only paint those shapes.
"""
