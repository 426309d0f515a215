"""Sending files to a session.

`uploader` runs an upload: it opens `sources`, sends many `small_files` inside API requests, and gives each
other file a `transfer` to the bucket. `batcher` joins concurrent calls, and `resume_notes` lets a later
process finish a large upload.
"""
