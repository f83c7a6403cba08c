"""Small guide files, and builders for scores and MIDI files."""

import io
import zipfile

import mido

LINES = [(1.5, 3.25, "Niño, don’t go"), (4.0, 6.0, "Où est le café"), (65.0, 67.5, "It’s the end of it")]

_TEXTGRID_INTERVALS = [(0, 1.5, ""), LINES[0], (3.25, 4, ""), LINES[1], (6, 65, ""), LINES[2]]

EQUIVALENT_FILES = {
    "labels.txt": "".join(
        f"{start:.6f}\t{end:.6f}\t{text}\n\\\t100.0\t900.0\n" for start, end, text in LINES
    ),
    "words.lab": "".join(f"{start * 1e7:.0f} {end * 1e7:.0f} {text}\n" for start, end, text in LINES),
    "seconds.lab": "".join(f"{start} {end} {text}\n" for start, end, text in LINES),
    "sheet.csv": "My song\n\nStart;End;Text\n"
    + "".join(f"{start};{end};{text}\n" for start, end, text in LINES)
    + ";;\n",
    "reaper.csv": (
        '#,Name,Start,End,Length\nR1,"Niño, don’t go",0:01.500,0:03.250,0:01.750\n'
        "R2,Où est le café,0:04.000,0:06.000,0:02.000\nM1,Verse 2,1:04.000,,\n"
        "R3,It’s the end of it,1:05.000,1:07.500,0:02.500\n"
    ),
    "song.lrc": (
        "[ti:My song]\n[00:01.50]Niño, don’t go\n[00:03.25]\n[00:04.00]Où est le café\n[00:06.00]\n"
        "[01:05.00]It’s the end of it\n[01:07.50]\n"
    ),
    "song.srt": (
        "1\n00:00:01,500 --> 00:00:03,250\n<i>Niño,\ndon’t go</i>\n\n"
        "2\n00:00:04,000 --> 00:00:06,000  X1:0 X2:9\n{\\an8}♪ Où est le café ♪\n\n"
        "3\n00:01:05,000 --> 00:01:07,500\nIt’s the end of it\n"
    ).replace("♪", "&#9834;"),
    "song.vtt": (
        "WEBVTT\n\nSTYLE\n::cue { color: red }\n\n00:01.500 --> 00:03.250 align:start\n"
        "<v Ana>Niño, don’t go\n\n"
        "NOTE not sung\nat all\n\nsecond cue\n00:04.000 --> 00:06.000\nOù est le café\n\n"
        "00:01:05.000 --> 00:01:07.500\nIt’s the end of it\n"
    ),
    "song.ttml": '<?xml version="1.0" encoding="UTF-8"?>\n<tt xmlns="http://www.w3.org/ns/ttml"><body><div>\n'
    + "".join(f'<p begin="{start}s" end="{end}s">{text}</p>\n' for start, end, text in LINES)
    + "</div></body></tt>\n",
    "short.TextGrid": 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n-0\n67.5\n<exists>\n1\n'
    + '"IntervalTier"\n"lines"\n0\n67.5\n6\n'
    + "".join(f'{start}\n{end}\n"{text}"\n' for start, end, text in _TEXTGRID_INTERVALS),
}
"""Each file contains LINES."""

ULTRASTAR = (
    "#TITLE:Test\n#BPM:150,0\n#GAP:1000\n"
    ": 0 4 0 Hel\n* 4 4 2 lo\n: 8 2 4 ~\n- 12\nF 20 4 0 big\n: 24 6 -1  world\nE\n"
)
UST = (
    "[#SETTING]\nTempo=60\n[#0000]\nLength=480\nLyric=R\nNoteNum=60\n"
    "[#0001]\nLength=240\nLyric=a か\nNoteNum=62\n"
)


def make_context_label(start, end, phoneme, note, position=1):
    """Return a Sinsy label for `phoneme` from `start` to `end`, on `note` at `position` in its bar."""
    label = f"c@x^x-{phoneme}+x=x_x%x-1!1/A:x-x/E:{note}]0^11=2/4~{position}/F:x"
    return f"{start * 1e7:.0f} {end * 1e7:.0f} {label}\n"


def get_timed_lyrics(guide):
    """Return the start, end and text of each lyric of `guide`, rounded to milliseconds."""
    return [
        (*(time and round(time, 3) for time in (lyric.start, lyric.end)), lyric.text)
        for lyric in guide.lyrics
    ]


def get_timed_notes(guide):
    """Return the start, end and pitch of each note of `guide`, rounded to milliseconds."""
    return [(round(note.start, 3), round(note.end, 3), note.pitch) for note in guide.notes]


def get_lyric_text(guide):
    """Return the lyrics of `guide` as one string, with syllables joined into words."""
    return "".join(lyric.text + ("" if lyric.is_joined else " ") for lyric in guide.lyrics).strip()


def make_note(pitch, *verses, beats=1, extra=""):
    """Return MusicXML for a `pitch` such as "C4", or a rest for None. `verses` ending in "-" are joined."""
    pitch_xml = f"<pitch><step>{pitch[0]}</step><octave>{pitch[1]}</octave></pitch>" if pitch else "<rest/>"
    lyrics = "".join(
        f'<lyric number="{number}"><syllabic>{"begin" if text.endswith("-") else "single"}</syllabic>'
        f"<text>{text.rstrip('-')}</text></lyric>"
        for number, text in enumerate(verses, 1)
        if text
    )
    return f"<note>{pitch_xml}<duration>{beats * 2:g}</duration>{extra}{lyrics}</note>"


def make_score(**parts):
    """Return a score at 60 beats per minute. `parts` maps each name to a list of bars."""
    names = "".join(f'<score-part id="{name}"><part-name>{name}</part-name></score-part>' for name in parts)
    first_bar_header = '<attributes><divisions>2</divisions></attributes><sound tempo="60"/>'
    body = "".join(
        f'<part id="{name}">'
        + "\n".join(
            f'<measure number="{number}">{first_bar_header * (number == 1)}{bar}</measure>'
            for number, bar in enumerate(bars, 1)
        )
        + "</part>"
        for name, bars in parts.items()
    )
    return f'<?xml version="1.0"?>\n<score-partwise><part-list>{names}</part-list>{body}</score-partwise>'


def make_mxl(text):
    """Return a compressed MusicXML file that contains `text`."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        container = '<container><rootfiles><rootfile full-path="in/s.xml"/></rootfiles></container>'
        archive.writestr(zipfile.ZipInfo("META-INF/container.xml"), container)
        archive.writestr(zipfile.ZipInfo("in/s.xml"), text, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def make_track(name="", notes=(), channel=0, encoding="utf-8", **events):
    """Return a track of `notes` as (start beat, end beat, pitch). `events` maps types to (beat, value)."""
    timeline = [(0, mido.MetaMessage("track_name", name=name))]
    for event_type, values in events.items():
        for beat, value in values:
            field = (
                {"tempo": value}
                if event_type == "set_tempo"
                else {"text": value.encode(encoding).decode("latin-1")}
            )
            timeline.append((beat, mido.MetaMessage(event_type, **field)))
    for start, end, pitch in notes:
        timeline.append((start, mido.Message("note_on", note=pitch, channel=channel)))
        timeline.append((end, mido.Message("note_on", note=pitch, channel=channel, velocity=0)))
    messages, previous_tick = mido.MidiTrack(), 0
    for beat, message in sorted(timeline, key=lambda event: event[0]):
        messages.append(message.copy(time=round(beat * 480) - previous_tick))
        previous_tick = round(beat * 480)
    return messages


def make_midi(*tracks, division=480):
    """Return a MIDI file of `tracks`, with `division` ticks per beat."""
    data = io.BytesIO()
    mido.MidiFile(ticks_per_beat=division, tracks=list(tracks)).save(file=data)
    return data.getvalue()


CHOIR = make_score(
    Piano=[make_note("C6", beats=4)],
    Soprano=[make_note("C5", "Glo-") + make_note("D5") + make_note("E5", "ry") + make_note(None)],
    Alto=[make_note(None) + make_note("E4", "A-") + make_note("G4", "men", beats=2)],
)
