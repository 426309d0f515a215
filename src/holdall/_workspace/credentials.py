"""Recognising secrets, by the skip list: a well-known file name, or a private key in a file's bytes.

Most patterns are compiled on first use: a small push needs none of them, and would wait for them all.
"""

import codecs
import re
from functools import cache

from holdall_service.protocol.skip_list import SkipList, skip_list

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class SecretNames:
    def __init__(self, listed: SkipList) -> None:
        self._file, self._folder = listed["secret_file"], listed["secret_folder"]
        self._copy_marks, self._template = listed["copy_marks"], listed["template"]
        self._conflict_mark = listed["conflict_mark"]
        names, starts, ends, folders = set(), set(), set(listed["backup_endings"]), set()
        for glob in listed["secret_globs"]:
            folder, _, name = glob.rpartition("/")
            if "*" not in name:
                names.add(name)
            elif folder:
                folders.add(folder)
            elif name.startswith("*"):
                ends.add(name.rpartition("*")[2])
            else:
                starts.add(name.partition("*")[0])
        self._names, self._starts, self._ends, self._folders = (
            names,
            tuple(starts),
            tuple(ends),
            tuple(folders),
        )

    def match(self, path: str, is_folder: bool) -> bool:
        folder, _, name = (path := path.lower()).rpartition("/")
        # These cheap tests rule out nearly every path, so few need the regular expressions.
        if not (
            name in self._names
            or name.startswith(self._starts)
            or name.endswith(self._ends)
            or folder.endswith(self._folders)
            or self._conflict_mark in path
        ):
            return False
        original = re.sub(self._copy_marks, "", f"/{path}")
        secret = self._folder if is_folder else self._file
        return bool(re.search(secret, original)) and not self.is_template(original)

    def is_template(self, path: str) -> bool:
        return bool(re.search(self._template, path.lower()))


class PrivateKeys:
    def __init__(self, listed: SkipList) -> None:
        self._marker = listed["key_marker"].encode()
        self._in_text = [each.encode() for each in listed["keys_in_text"]]
        self._start_bytes = listed["key_start_bytes"]
        self._any_start = re.compile("|".join(each["starts"] for each in listed["key_files"]))
        self._files = [
            (each["starts"], [bytes.fromhex(run) for run in each["holds"]]) for each in listed["key_files"]
        ]

    def found_in(self, data: bytes) -> bool:
        if data.startswith(UTF16_MARKS):
            data = data.decode("utf-16", "replace").encode()
        return self._is_key_file(data) or self._has_key_in_text(data)

    def _is_key_file(self, data: bytes) -> bool:
        start = data[: self._start_bytes].hex()
        return bool(self._any_start.match(start)) and any(
            re.match(starts, start) and (not holds or any(run in data for run in holds))
            for starts, holds in self._files
        )

    def _has_key_in_text(self, data: bytes) -> bool:
        # Searching for one byte is several times quicker than for a word, and limits where the word can be.
        last_letter = data.rfind(self._marker[-1])
        return data.rfind(self._marker, 0, last_letter + 1) >= 0 and any(
            re.search(each, data) for each in self._in_text
        )


@cache
def secret_names() -> SecretNames:
    return SecretNames(skip_list())


@cache
def private_keys() -> PrivateKeys:
    return PrivateKeys(skip_list())
