"""Syncing a local folder with a session's workspace.

`workspace` and `step` are the public API. They call `syncing`, which locks the folder (`local`), loads the
record of what it last pushed or pulled (`state`), and runs one of these:

- A push. `scan` lists the folder, less what `rules` skips. `differences` compares that with the state. `push`
  reads the changed files and orders the work, `outgoing` builds the requests, and `sending` posts them.
- A pull. `pull` compares the session's listing with the state and the disk, and decides what to write or
  remove. `fetching` downloads the bytes, and `placing` changes the disk.

Terms are explained where they are defined: stamp in `_disk.stamps`; known record, base and open folder in
`state`; draft and arrival in `placing`; held back in `step`.
"""
