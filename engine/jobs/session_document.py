"""A session file as text sections: the preamble, and one section per job with its comments.

Jobs are moved and deleted as whole sections, and tomlkit parses only the section that is edited. This keeps
the user's formatting, and the order of jobs whose headers differ in case, which one tomlkit document loses.
"""

import re
from collections.abc import Mapping

from unchoir.engine.jobs.options import SerializedValue, normalize_key

JOB_HEADER = "[[job]]\n"

_HEADER = re.compile(
    r"""\s*\[(?:(?P<job>\[\s*["']?job["']?\s*\])|\s*["']?defaults\b[^\]]*)\]\s*(#|$)""", re.I
)


def split_sections(text: str) -> tuple[str, list[str]]:
    """Split `text` into the preamble and the jobs. A comment belongs to the next header."""
    preamble: list[str] = []
    jobs: list[list[str]] = []
    section = preamble
    for line in text.split("\n"):
        if header := _HEADER.match(line):
            comment_index = len(section)
            while comment_index and section[comment_index - 1].lstrip().startswith("#"):
                comment_index -= 1
            comments, section[comment_index:] = section[comment_index:], []
            section = [] if header["job"] else preamble
            jobs += [section] if header["job"] else []
            section += comments
        section.append(line)
    return _trim_blank_lines("\n".join(preamble)), [_trim_blank_lines("\n".join(lines)) for lines in jobs]


def join_sections(preamble: str, jobs: list[str]) -> str:
    """Return the text of a session with `preamble` and `jobs`."""
    return "\n".join(filter(None, [preamble, *jobs]))


def get_detached_comments(section: str) -> str:
    """Return the trailing comments of `section` that a blank line separates from its last key."""
    paragraphs = section.split("\n\n")
    detached: list[str] = []
    while all(line.lstrip()[:1] in ("#", "") for line in paragraphs[-1].split("\n")):
        detached.insert(0, paragraphs.pop())
    return "\n\n".join(detached)


def edit_section(
    section: str, table_path: tuple[str, ...], changes: Mapping[str, SerializedValue | None]
) -> str:
    """Apply `changes` to the table at `table_path` in `section`. A value of None deletes a key."""
    import tomlkit

    detached = get_detached_comments(section) if table_path == ("job",) else ""
    table = document = tomlkit.parse(section.removesuffix(detached).rstrip("\n") + "\n" if section else "")
    for name in table_path:
        child = table.setdefault({normalize_key(key): key for key in table}.get(name, name), tomlkit.table())
        table = child[0] if isinstance(child, list) else child
    raw_keys = {normalize_key(key): key for key in table}
    for key, value in changes.items():
        raw_key = raw_keys.get(key, key)
        if value is None:
            table.pop(raw_key, None)
        elif isinstance(value, list):
            if not isinstance(table.get(raw_key), list):
                table[raw_key] = tomlkit.array().multiline(len(value) > 1)
            _update_array(table[raw_key], value)
        else:
            table[raw_key] = value
    return join_sections(_trim_blank_lines(document.as_string()), [detached])


def _update_array(array: list[str], items: list[str]) -> None:
    """Set `array` to `items` in place and by index, so that each comment stays with its item."""
    for index in reversed(range(len(array))):
        if len(array) > len(items) and array[index] not in items:
            del array[index]
    while len(array) > len(items):
        del array[-1]
    for index, item in enumerate(items):
        if index == len(array):
            array.append(item)
        elif array[index] != item:
            array[index] = item


def _trim_blank_lines(section: str) -> str:
    return section.strip("\n") + "\n" if section.strip() else ""
