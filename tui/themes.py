"""The dark and light themes, and their palettes for canvas widgets."""

from dataclasses import dataclass
from functools import cache, lru_cache

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

type Rgb = int
"""A color as 0xRRGGBB, so that a NumPy array can hold an image."""

_RAMP_STEP_COUNT = 24
"""Low enough that adjacent cells often share a color, and are written to the terminal as one segment."""


@dataclass(frozen=True)
class Palette:
    """The first three colors are nearly grey, because a 256-color terminal would saturate a tint."""

    background: Rgb
    panel: Rgb
    faint: Rgb
    muted: Rgb
    text: Rgb
    primary: Rgb
    accent: Rgb
    success: Rgb
    error: Rgb
    stem_colors: tuple[Rgb, ...]
    heat_stops: tuple[Rgb, ...]

    @property
    def heat_ramp(self) -> tuple[Rgb, ...]:
        return _interpolate_ramp((self.fade_color(self.panel, 0.6), *self.heat_stops))

    def get_stem_color(self, index: int) -> Rgb:
        """Return the color of the stem or source at `index`."""
        return self.stem_colors[index % len(self.stem_colors)]

    def fade_color(self, color: Rgb, opacity: float) -> Rgb:
        """Return `color` composited on the background at `opacity`."""
        return _blend_colors(self.background, color, opacity)

    def make_ramp(self, color: Rgb) -> tuple[Rgb, ...]:
        """Return a ramp from the background through `color` to nearly the text color."""
        faded = self.fade_color(color, 0.12), self.fade_color(color, 0.45)
        return _interpolate_ramp((self.background, *faded, color, _blend_colors(color, self.text, 0.7)))


DARK_PALETTE = Palette(
    background=0x17181D,
    panel=0x24252D,
    faint=0x3C3E4C,
    muted=0x8890AB,
    text=0xE3E6F0,
    primary=0xA594F9,
    accent=0xFFC266,
    success=0x6FD6A0,
    error=0xFF7A8A,
    stem_colors=(0x5CC8FF, 0xFF8FB8, 0x86E08A, 0xFFC266, 0xB9A3FF, 0x5FE0D0, 0xFF9A6B, 0xD5E06A),
    heat_stops=(0x2C2159, 0x6A2A80, 0xB53C78, 0xF0705F, 0xFDB676, 0xFCF6BD),
)
LIGHT_PALETTE = Palette(
    background=0xFAFAF9,
    panel=0xECEBE8,
    faint=0xCCCAC4,
    muted=0x6C6A76,
    text=0x25232E,
    primary=0x5B43C9,
    accent=0xA85B00,
    success=0x17794A,
    error=0xC42B44,
    stem_colors=(0x0A72B8, 0xC93078, 0x2B8230, 0xB06400, 0x6C4AD6, 0x0A8078, 0xC64A18, 0x6E7A00),
    heat_stops=(0xFCEBC0, 0xFBBA7C, 0xEE7662, 0xB53C78, 0x6A2A80, 0x25174D),
)


@lru_cache(maxsize=8192)
def get_style(color: Rgb, background: Rgb, bold: bool = False) -> Style:
    """Return the Rich style for `color` on `background`, optionally `bold`."""
    return Style(color=_format_color(color), bgcolor=_format_color(background), bold=bold or None)


def _blend_colors(base: Rgb, overlay: Rgb, opacity: float) -> Rgb:
    return int.from_bytes(Color(*base.to_bytes(3)).blend(Color(*overlay.to_bytes(3)), opacity).rgb)


@cache
def _interpolate_ramp(stops: tuple[Rgb, ...]) -> tuple[Rgb, ...]:
    positions = (step / (_RAMP_STEP_COUNT - 1) * (len(stops) - 1) for step in range(_RAMP_STEP_COUNT - 1))
    return (*(_blend_colors(stops[int(x)], stops[int(x) + 1], x % 1) for x in positions), stops[-1])


def _format_color(color: Rgb) -> str:
    return f"#{color:06x}"


def _make_theme(name: str, palette: Palette) -> Theme:
    variables = {
        "faint": palette.faint,
        "muted": palette.muted,
        "border": palette.primary,
        "border-blurred": palette.faint,
        "block-cursor-background": palette.fade_color(palette.primary, 0.35),
        "block-cursor-foreground": palette.text,
        "block-cursor-blurred-background": palette.fade_color(palette.primary, 0.15),
        "scrollbar": palette.faint,
        "scrollbar-background": palette.background,
    }
    return Theme(
        name,
        primary=_format_color(palette.primary),
        secondary=_format_color(palette.stem_colors[0]),
        accent=_format_color(palette.accent),
        warning=_format_color(palette.accent),
        error=_format_color(palette.error),
        success=_format_color(palette.success),
        foreground=_format_color(palette.text),
        background=_format_color(palette.background),
        surface=_format_color(palette.background),
        panel=_format_color(palette.panel),
        dark=palette is DARK_PALETTE,
        variables={key: _format_color(color) for key, color in variables.items()},
    )


PALETTES = {"dark": DARK_PALETTE, "light": LIGHT_PALETTE}
THEMES = [_make_theme(name, palette) for name, palette in PALETTES.items()]
