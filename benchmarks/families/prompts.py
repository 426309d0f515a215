"""Turning a long history with photos into model input, the first time and again."""

import base64
import io
import random
from dataclasses import replace

from PIL import Image

from benchmarks import actions
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Result, median_of_three, times_faster
from benchmarks.harness.rig import Rig

_TURNS, _PHOTOS = 50, 20
_SIZE = (4032, 3024)


@benchmark
def projection(rig: Rig) -> Result:
    """Compares a repeated prompt with the first. The attached files are already on disk for both."""
    session, folder = rig.new_session(), rig.scratch / "work"
    with rig.rate(float("inf")):
        for turn in range(_TURNS):
            photos = [session.upload(_photo(turn), name=f"{turn}.jpg")] if turn < _PHOTOS else []
            session.send(f"Turn {turn}", attachments=photos)
        session.prompt(folder)
    first = rig.holdall(session, actions.prompt, folder)
    second = median_of_three(lambda: rig.holdall(session, actions.prompt, folder))
    in_one_answer = rig.holdall(session, actions.prompt_over_http, folder)
    images = [
        part for turn in second.value if isinstance(turn["content"], list) for part in turn["content"][1:]
    ]
    sizes = [Image.open(io.BytesIO(base64.b64decode(part["source"]["data"]))).size for part in images]
    if not first.value == second.value == in_one_answer.value or sizes != [(1568, 1176)] * _PHOTOS:
        raise BenchmarkError("The projections differ, or lack a photo.")
    figures = {
        "megabytes_of_images": sum(len(part["source"]["data"]) for part in images) / 1e6,
        "seconds_in_one_answer": in_one_answer.seconds,
    }
    first = replace(first, label="the first projection")
    return Result(run=second, peers=[first], figures=figures, goals=[times_faster(5, second, [first])])


def _photo(seed: int) -> bytes:
    """A synthetic JPEG with coarse shapes and fine noise, which make it as large as a phone's photo."""
    source = random.Random(seed)

    def layer(width: int, height: int) -> Image.Image:
        return Image.frombytes("RGB", (width, height), source.randbytes(width * height * 3)).resize(_SIZE)

    scene = Image.blend(layer(16, 12), layer(320, 240), 0.25)
    buffer = io.BytesIO()
    Image.blend(scene, layer(*_SIZE), 0.06).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()
