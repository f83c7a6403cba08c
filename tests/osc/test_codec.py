import struct
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from osc.harness import build_packet
from pythonosc.osc_message import OscMessage

from unchoir.engine.osc import messages
from unchoir.engine.osc.codec import (
    MAX_PACKET_BYTES,
    MalformedPacketError,
    Message,
    decode_packet,
    encode_message,
)
from unchoir.engine.osc.framing import LengthPrefixFraming, SlipFraming, detect_framing
from unchoir.engine.osc.reference import update_tables
from unchoir.engine.osc.server import Server

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
values = st.lists(texts | st.integers(-(2**31) + 1, 2**31 - 1) | st.floats(width=32, allow_nan=False))


def build_bundle(*elements):
    return b"#bundle\0" + b"\xff" * 8 + b"".join(len(element).to_bytes(4) + element for element in elements)


def pack_floats(values):
    return [struct.pack("f", value) if isinstance(value, float) else value for value in values]


@given(values)
def test_codec_any_values_interoperates_with_python_osc(values):
    assert OscMessage(encode_message(Message("/a", tuple(values)))).params == values
    assert pack_floats(decode_packet(build_packet("/a", *values))[0].values) == pack_floats(values)


@given(values, st.data())
def test_decode_corrupt_packet_returns_messages_or_raises(values, data):
    corrupt_packet = bytearray(
        build_bundle(build_packet("/a", *values), build_bundle(build_packet("/b", 1.5)))
    )
    corrupt_packet[data.draw(st.integers(0, len(corrupt_packet) - 1))] = data.draw(st.integers(0, 255))
    with suppress(MalformedPacketError):
        for message in decode_packet(bytes(corrupt_packet[: data.draw(st.integers(0, len(corrupt_packet)))])):
            assert message.address.startswith("/")


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"/a\0\0,f\0\0", "truncated"),
        (b"/a\0\0,d\0\0\0\0\0\0", "truncated"),
        (b"/a\0\0,s\0\0caf\xe9\0\0\0\0", "not UTF-8"),
        (b"/a\0\0,bi\0\0\0\0\0\0\0\0\7", "type 'b'"),
        (b"/a\0\0,s\0\0abcd", "truncated"),
        (b"/a\0\0,s\0\0a\0", "truncated"),
        (b"/a\0\0s\0\0\0", "tags are missing"),
        (b"#bundle\0" + bytes(8) + (-4).to_bytes(4, signed=True), "truncated"),
        (
            build_bundle(
                build_bundle(
                    build_bundle(
                        build_bundle(build_bundle(build_bundle(build_bundle(build_bundle(build_bundle())))))
                    )
                )
            ),
            "nested",
        ),
        (b"", "not OSC"),
    ],
)
def test_decode_malformed_packet_reports_cause(data, expected_message):
    with pytest.raises(MalformedPacketError, match=expected_message):
        decode_packet(data)


def test_decode_symbols_flags_and_64_bit_numbers_returns_values():
    data = b"/a\0\0,STFhd\0\0abc\0" + struct.pack(">qd", 2**40, 0.1)
    assert decode_packet(data) == [Message("/a", ("abc", 1, 0, 2**40, 0.1))]
    assert decode_packet(b"/a\0\0") == [Message("/a")]


def test_decode_float32_returns_shortest_decimal():
    assert decode_packet(build_packet("/a", 0.1, 1234.567, 16777215.0))[0].values == (
        0.1,
        1234.567,
        16777215.0,
    )


def test_encode_non_utf8_file_name_replaces_characters():
    assert decode_packet(encode_message(Message("/a", ("caf\udce9",))))[0].values == ("caf?",)


@pytest.mark.parametrize("framing", [SlipFraming, LengthPrefixFraming])
@given(
    st.lists(st.lists(st.sampled_from(b"\0a\xc0\xdb\xdc\xdd"), min_size=1).map(bytes), min_size=1),
    st.integers(1, 9),
)
def test_extract_packets_any_chunk_size_returns_same_packets(framing, packets, chunk_bytes):
    stream = b"".join(map(framing().encode_frame, packets))
    reader = detect_framing(stream)
    assert [
        element
        for offset in range(0, len(stream), chunk_bytes)
        for element in reader.extract_packets(stream[offset : offset + chunk_bytes])
    ] == packets


def test_extract_packets_slip_with_shared_end_byte_splits_packets():
    assert list(detect_framing(b"/").extract_packets(b"/a\0\0\xc0/b\0\0\xc0")) == [b"/a\0\0", b"/b\0\0"]


@pytest.mark.parametrize(
    "first_bytes", [b"/" * (MAX_PACKET_BYTES + 1), (MAX_PACKET_BYTES + 1).to_bytes(4)], ids=len
)
def test_extract_packets_oversized_packet_raises_early(first_bytes):
    with pytest.raises(MalformedPacketError, match="1 MiB"):
        list(detect_framing(first_bytes).extract_packets(first_bytes))


def test_server_handlers_match_request_table():
    handler_names = {
        name.removeprefix("_on_").replace("_", "-") for name in vars(Server) if name.startswith("_on_")
    }
    assert handler_names == {spec.name for spec in messages.REQUESTS.values()}
    assert not messages.REQUESTS.keys() & messages.REPLIES.keys()


def test_update_tables_current_page_changes_nothing():
    page = (Path(__file__).parents[2] / "docs" / "osc.md").read_text(encoding="utf-8")
    assert messages.SEPARATE.usage in page
    assert page == update_tables(page), "run: python -m unchoir.engine.osc.reference docs/osc.md"
