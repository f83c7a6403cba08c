"""The table of OSC messages. Dispatch, argument validation and docs/osc.md are derived from it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.option_types import format_option_value
from unchoir.engine.osc.codec import Message, Value

PREFIX = "/unchoir/"
DEFAULT_PORT = 57330
MAX_PREVIEW_SECONDS = 60
MAX_ID_LENGTH = 200
MAX_TEXT_LENGTH = 4096
CANCELLED_REASON = "cancelled"
"""The protocol's encoding of `FailureCode.CANCELLED`, as the `reason` of a `fail` or an `entry`."""

type Options = list[tuple[str, Value]]


class Parameter(NamedTuple):
    tag: str
    name: str
    is_optional: bool

    def coerce_value(self, value: Value) -> Value:
        """Convert `value` to this parameter's type: Pd sends only floats, and a shell only strings."""
        if self.tag == "s":
            text, max_length = (
                format_option_value(value),
                MAX_ID_LENGTH if self.name == "job" else MAX_TEXT_LENGTH,
            )
            if len(text) > max_length:
                raise UsageError(f"{self.name} exceeds the limit of {max_length} characters")
            return text
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if self.name == "port" and not 0 <= number <= 65535:
            raise UsageError(f"port must be from 0 to 65535, not {value!r}")
        if self.tag == "i" and number.is_integer():
            return int(number)
        if self.tag == "f" and math.isfinite(number):
            return number
        expected_type = "an integer" if self.tag == "i" else "a number"
        raise UsageError(f"{self.name} must be {expected_type}, not {value!r}")


@dataclass(frozen=True, eq=False)
class MessageSpec:
    """The declaration of one message. Calling it with values builds a `Message`."""

    name: str
    signature: str
    """Such as `s:job f:start [s:text]`, where brackets mark an optional value."""
    help: str
    pairs: str = ""
    """The signature of the key-value pairs that may follow."""

    @property
    def address(self) -> str:
        return PREFIX + self.name

    @property
    def usage(self) -> str:
        return " ".join(filter(None, [self.address, self.signature, self.pairs and f"[{self.pairs}]..."]))

    @cached_property
    def parameters(self) -> list[Parameter]:
        tokens = self.signature.split()
        return [Parameter(token.strip("[]")[0], token.strip("[]")[2:], token[0] == "[") for token in tokens]

    def __call__(self, *values: Value) -> Message:
        return Message(self.address, values)

    def parse_values(self, values: Sequence[Value]) -> list[Value | Options]:
        """Return `values` coerced to the signature, then any key-value pairs as one list."""
        fixed_values, pair_values = values[: len(self.parameters)], values[len(self.parameters) :]
        if any(not omitted.is_optional for omitted in self.parameters[len(fixed_values) :]) or (
            pair_values and not self.pairs
        ):
            raise UsageError(f"expected {self.usage}")
        parsed_values = [
            parameter.coerce_value(value)
            for parameter, value in zip(self.parameters, fixed_values, strict=False)
        ]
        if not self.pairs:
            return [*parsed_values]
        if len(pair_values) % 2:
            raise UsageError(f"expected key-value pairs, but {pair_values[-1]!r} has no value")
        return [
            *parsed_values,
            [
                (format_option_value(key), value)
                for key, value in zip(pair_values[::2], pair_values[1::2], strict=True)
            ],
        ]


REQUESTS: dict[str, MessageSpec] = {}
REPLIES: dict[str, MessageSpec] = {}


def _declare_request(name: str, signature: str, help: str, pairs: str = "") -> MessageSpec:
    return REQUESTS.setdefault(PREFIX + name, MessageSpec(name, signature, help, pairs))


def _declare_reply(name: str, signature: str, help: str, pairs: str = "") -> MessageSpec:
    return REPLIES.setdefault(PREFIX + name, MessageSpec(name, signature, help, pairs))


def _format_methods(names: Iterable[str]) -> str:
    return " or ".join(f"`{name}`" for name in names)


def _format_option_methods(key: str) -> str:
    """Name the methods that accept the option `key`."""
    return _format_methods(name for name, method in METHODS.items() if key in method.option_keys)


_JOB = "s:job s:method s:input"
_OPTIONS = "s:key value"

PING = _declare_request("ping", "", "Replies: `pong`.")
SEPARATE = _declare_request(
    "separate",
    _JOB,
    f"Separate a file. The method is {_format_methods(METHODS)}. Replies: `accepted`, `progress`, "
    "any `notice`, each `stem` and `file`, then exactly one `done` or `fail`. A `lead` job also sends "
    "`uncertain`, `lead-note` and `analysis` before `done`. A refused request gets only `fail`.",
    _OPTIONS,
)
PREVIEW = _declare_request(
    "preview",
    _JOB,
    f"Separate the excerpt that `start` and `duration` select (at most {MAX_PREVIEW_SECONDS} s), "
    "without waiting for `separate` jobs. Replies: as for `separate`, with `analysis` before `done`.",
    _OPTIONS,
)
ANALYSE = _declare_request(
    "analyse",
    _JOB,
    "Run only the analysis pass and write no files, without waiting for `separate` jobs. Replies: as for "
    "`separate`, with `analysis` instead of stems.",
    _OPTIONS,
)
MARKER = _declare_request(
    "marker",
    "s:job f:start f:end s:text",
    f"Add a lyric to the job's next {_format_option_methods('marker')} request. Times are in seconds from "
    "the start of the input. If `end` equals `start`, the lyric lasts until the next one.",
)
NOTE = _declare_request(
    "note",
    "s:job f:start f:end f:pitch",
    f"Add a melody note to the job's next {_format_option_methods('note')} request. "
    "The pitch is a MIDI note number.",
)
FOLLOW = _declare_request(
    "follow",
    "s:job f:start f:end s:who",
    f"Add a correction to the job's next {_format_option_methods('follow')} request. `who` is `higher`, "
    "`lower`, a voice part, a pitch such as `E4` or 64, or `none`. Corrections apply in order.",
)
SOURCE = _declare_request(
    "source",
    "s:job f:pan [f:delay] [s:name] [i:inverted]",
    f"Pin a source for the job's next {_format_option_methods('source')} request. `pan` is from -100 to 100, "
    "and `delay` is the delay of the right channel in milliseconds.",
)
THRESHOLD = _declare_request(
    "threshold",
    "s:job i:winner i:runner-up f:value",
    f"Set a threshold for the job's next {_format_option_methods('threshold')} request. "
    "Sources are numbered from 1, left to right.",
)
CLEAR = _declare_request(
    "clear", "s:job", "Discard the markers, notes, corrections, sources and thresholds sent for the job."
)
CANCEL = _declare_request(
    "cancel",
    "s:job",
    f"Stop a queued or running job. It ends in `fail` with the reason `{CANCELLED_REASON}`.",
)
RESULT = _declare_request(
    "result",
    "s:job",
    "Resend the job's replies so far, and send its later replies to this client too.",
)
JOBS = _declare_request("jobs", "", "List the jobs, oldest first: one `entry` per job, then `listed`.")
MODELS = _declare_request("models", "", "List the installed models: one `model` per model, then `listed`.")
STATUS = _declare_request("status", "", "Replies: `engine`.")
SUBSCRIBE = _declare_request(
    "subscribe",
    "[i:on]",
    "Receive updates on all clients' jobs; 0 unsubscribes. A subscriber gets `job` when a job is accepted "
    "and when it starts, and all of the job's replies except `uncertain`, `lead-note` and `analysis`. "
    "Replies: one `job` per unfinished job, then `subscribed`.",
)
REPLY_PORT = _declare_request(
    "reply-port",
    "i:port",
    "Send this client's later replies to that UDP port of its host; 0 restores the default. Replies: "
    "`pong`, on that port.",
)
QUIT = _declare_request("quit", "", "Cancel every job and exit. Replies: `bye`.")

PONG = _declare_reply("pong", "s:version", "The engine is running.")
ACCEPTED = _declare_reply("accepted", "s:job", "The job is in the queue.")
PROGRESS = _declare_reply("progress", "s:job f:fraction", "From 0, when the job starts, to 1.")
NOTICE = _declare_reply(
    "notice",
    "s:job s:text i:warning",
    "One line on what was detected, used or ignored. `warning` is 1 for a warning.",
)
STEM = _declare_reply("stem", "s:job s:name s:path", "The absolute path of a finished stem.")
FILE = _declare_reply("file", "s:job s:path", "Another file that the job wrote, such as a melody or a plot.")
UNCERTAIN = _declare_reply(
    "uncertain",
    "s:job f:start f:end",
    "A span in which another voice may be the lead, in seconds from the start of the input.",
)
LEAD_NOTE = _declare_reply(
    "lead-note", "s:job f:start f:end f:pitch", "A note of the lead, with its MIDI pitch. In time order."
)
ANALYSIS = _declare_reply(
    "analysis",
    "s:job i:index i:count s:text",
    "Chunk `index` (from 0) of `count`. Concatenate the chunks to get one JSON object.",
)
DONE = _declare_reply("done", "s:job", "The job succeeded.")
FAIL = _declare_reply("fail", "s:job s:reason", "The job was refused, failed or was cancelled.")
JOB = _declare_reply(
    "job",
    "s:job s:kind s:method s:input s:state f:fraction",
    "For subscribers. The kind is `separate`, `preview` or `analyse`; the state is `queued` or `running`.",
)
ENTRY = _declare_reply(
    "entry",
    f"{JOB.signature} s:reason",
    "A job in the list, with its stems. The state may also be `done`, `failed` or `cancelled`.",
    "s:name s:path",
)
MODEL = _declare_reply("model", "s:name", "An installed model.")
LISTED = _declare_reply("listed", "s:list i:count", "The end of the list of `jobs` or `models`.")
ENGINE = _declare_reply(
    "engine",
    "s:version i:pid i:workers i:running i:queued",
    "`workers` is the maximum number of concurrent `separate` jobs.",
)
SUBSCRIBED = _declare_reply("subscribed", "i:on", "The subscription began or ended.")
BYE = _declare_reply("bye", "", "The engine is exiting. Subscribers get it too.")
ERROR = _declare_reply(
    "error",
    "s:address s:reason",
    "A message that does not start a job was invalid, or failed.",
)


def extract_reply_port(values: tuple[Value, ...]) -> tuple[int, tuple[Value, ...]]:
    """Return N of the pair `reply-port N` in `values`, or 0 without one, and the other values."""
    if REPLY_PORT.name not in values[:-1]:
        return 0, values
    index = values.index(REPLY_PORT.name)
    return int(REPLY_PORT.parameters[0].coerce_value(values[index + 1])), values[:index] + values[index + 2 :]
