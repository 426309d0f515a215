"""What the bucket holds of versions in blocks, read as any zip reader would."""

import zlib
from collections import defaultdict

from holdall_service.items import keys
from holdall_service.protocol import blocks


def _key(sid, name):
    return keys.in_bucket(keys.BLOCKS, sid, name)


def _table(sid, blob, objects):
    table = objects.get(_key(sid, f"{blob.object_id}.table"))
    assert table is not None, "a version's table is lost"
    return blocks.blocks_in(table)


def content(sid, blob, objects):
    packed = b"".join(
        objects.get(_key(sid, each.pack), b"")[each.offset :][: each.packed_size]
        for each in _table(sid, blob, objects)
    )
    assert len(packed + blocks.LAST_BLOCK) == blob.deflated_size, "a version's block is lost"
    return zlib.decompress(packed + blocks.LAST_BLOCK, -15)


def tables_bytes(objects):
    return sum(len(data) for key, data in objects.items() if key.endswith(".table"))


def check(head, entries, objects):
    """Returns the keys of the objects that these entries need."""
    versions = {entry.blob for entry in entries if entry.blob.in_blocks}
    used = {block for blob in versions for block in _table(head.sid, blob, objects)}
    charged = blocks.size_of(used) + tables_bytes(objects)
    assert (head.block_bytes, head.has_unused_blocks) == (charged, False), "blocks are miscounted"
    by_key = defaultdict(list)
    for block in used:
        by_key[_key(head.sid, block.pack)].append(block)
    for key, held in by_key.items():
        rest = bytearray(objects[key])
        for block in held:
            rest[block.offset : block.offset + block.packed_size] = bytes(block.packed_size)
        assert rest.count(0) == len(rest), "a pack holds bytes of no version"
    return {*by_key, *(_key(head.sid, f"{blob.object_id}.table") for blob in versions)}
