"""Draws grouped horizontal bars as SVG."""

from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

COLOURS = ["#1b6ca8", "#e08e0b", "#4c9a5b", "#8a8f98", "#a24fa8"]
WIDTH, LABELS, BAR, GAP = 760, 230, 16, 12


def draw_bars(folder: Path | None, name: str, title: str, groups: Mapping[str, Mapping[str, float]]) -> None:
    """One group of bars for each key, and one colour for each key inside. Without a folder it draws nothing."""
    if folder is None:
        return
    series = list(dict.fromkeys(key for bars in groups.values() for key in bars))
    scale = (WIDTH - LABELS - 70) / max(value for bars in groups.values() for value in bars.values())
    parts = [f'<text x="10" y="22" font-size="15" font-weight="bold">{escape(title)}</text>']
    x = 10
    for key, colour in zip(series, COLOURS):
        parts.append(f'<rect x="{x}" y="34" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 17}" y="45">{escape(key)}</text>')
        x += 36 + 7 * len(key)
    y = 60
    for label, bars in groups.items():
        middle = y + len(bars) * BAR // 2 + 4
        parts.append(f'<text x="{LABELS - 8}" y="{middle}" text-anchor="end">{escape(label)}</text>')
        for key, value in bars.items():
            colour, length = COLOURS[series.index(key)], value * scale
            parts.append(f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="{BAR - 2}" fill="{colour}"/>')
            parts.append(f'<text x="{LABELS + length + 5:.1f}" y="{y + 12}">{value:.3g}</text>')
            y += BAR
        y += GAP
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" '
        f'font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
