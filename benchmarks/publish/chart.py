"""The docs' bar chart, as SVG."""

from xml.sax.saxutils import escape

from benchmarks.publish.tables import Comparison

_LEFT, _BARS, _ROW, _WIDTH = 340, 340, 44, 840


def draw(comparisons: list[Comparison]) -> str:
    """Each row has its own scale, on which the slower side fills the width."""
    shapes = []
    for row, each in enumerate(comparisons):
        top = 12 + row * _ROW
        shapes.append(f'<text x="12" y="{top + 21}">{escape(each.work)}</text>')
        for y, who, seconds, colour in (
            (top, "Holdall", each.seconds, "#2563eb"),
            (top + 17, each.peer, each.peer_seconds, "#9ca3af"),
        ):
            width = _BARS * seconds / max(each.seconds, each.peer_seconds)
            shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>')
            shapes.append(
                f'<text x="{_LEFT + width + 6:.0f}" y="{y + 12}">{escape(who)} {seconds:.2f} s</text>'
            )
    size = f'width="{_WIDTH}" height="{len(comparisons) * _ROW + 12}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
