"""What the writers of karaoke text share."""

WORD_JOINER = "\u2060"
"""Is invisible, and splits a sequence that a player would read as markup."""


def format_clock_time(seconds: float, hour_digits: int, decimal_separator: str, decimal_count: int) -> str:
    """Return `seconds` as h:mm:ss with `hour_digits`, then `decimal_separator` and `decimal_count` digits."""
    whole_seconds, fraction = divmod(round(seconds * 10**decimal_count), 10**decimal_count)
    hours, minutes = divmod(whole_seconds // 60, 60)
    clock_time = f"{hours:0{hour_digits}}:{minutes:02}:{whole_seconds % 60:02}"
    return f"{clock_time}{decimal_separator}{fraction:0{decimal_count}}"
