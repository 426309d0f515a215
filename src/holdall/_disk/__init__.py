"""Reading a user's files without disturbing the programs that use them.

`reader` starts a child process, the reader process, which runs `program`. That reads ordinary files with
`passes` and SQLite databases with `databases`. `root` and `stamps` serve both processes. The reader process
must start quickly, so what it imports stays light.
"""
