"""What SIP over UDP says of media: whose it is, how it is coded, and when it is over."""

import re
from collections import OrderedDict
from dataclasses import dataclass, field
from ipaddress import ip_address
from itertools import count
from typing import NamedTuple

from sqmon.rtp.datagrams import Endpoint
from sqmon.rtp.formats import PayloadFormat, parse_format

MOST_CALLS = 10_000
MOST_MEDIA = 32  # of a call, and of one message
LONGEST_CALL_ID = 200
AFTER_BYE_SECONDS = 2.0

_START = re.compile(rb"SIP/2\.0 \d{3}|([A-Z]{3,12}) \S{1,2048} SIP/2\.0\r?\n")
_HEADER = re.compile(r"^(call-id|i|from|f|to|t)[ \t]*:[ \t]*(.*)", re.IGNORECASE | re.MULTILINE)
_TAG = re.compile(r";[ \t]?tag[ \t]?=[ \t]?([^;\s]{1,100})", re.IGNORECASE)
_MEDIA = re.compile(r"m=(\w{1,16}) (\d{1,5})(?:/\d+)? (\S*RTP\S*)", re.ASCII)
_ADDRESS = re.compile(r"c=IN IP[46] \[?([0-9A-Fa-f:.]{2,45})")
_RTPMAP = re.compile(r"a=rtpmap:(\d{1,3}) +(\S+)", re.ASCII)


class Description(NamedTuple):
    """One `m=` section of an SDP body."""

    endpoint: Endpoint
    kind: str
    encrypted: bool
    formats: dict[int, PayloadFormat]


class Message(NamedTuple):
    method: str | None  # None for a response
    call_id: str
    from_tag: str
    to_tag: str
    media: list[Description]


def parse_message(data: bytes) -> Message | None:
    """Return None for what is not SIP."""
    if not (start := _START.match(data)):
        return None
    head, _, body = data.decode("ascii", "replace").replace("\r\n", "\n").partition("\n\n")
    headers = {name[0].lower().replace("c", "i"): value for name, value in _HEADER.findall(head)}
    call_id = re.sub("[^!-~]", "?", headers.get("i", "").strip())[:LONGEST_CALL_ID]
    if not call_id:
        return None
    from_tag, to_tag = (m[1] if (m := _TAG.search(headers.get(key, ""))) else "" for key in "ft")
    method = start[1].decode() if start[1] else None
    return Message(method, call_id, from_tag, to_tag, _parse_sdp(body))


def _parse_sdp(body: str) -> list[Description]:
    """Lines are picked out wherever they stand, so that a multipart body will do."""
    session, *sections = re.split("^(?=m=)", body, flags=re.MULTILINE)
    found = []
    for section in sections[:MOST_MEDIA]:
        media = _MEDIA.match(section[:200])
        address = _ADDRESS.search(section) or _ADDRESS.search(session)
        if not (media and address and 0 < int(media[2]) < 1 << 16):
            continue
        try:
            host = ip_address(address[1]).packed
        except ValueError:
            continue
        named = ((int(number), parse_format(text)) for number, text in _RTPMAP.findall(section))
        formats = {number: each for number, each in named if each and number < 128}
        found.append(Description((host, int(media[2])), media[1], "SAVP" in media[3], formats))
    return found


@dataclass(eq=False, slots=True)
class Call:
    id: str
    media: list["Media"] = field(default_factory=list)
    callee_tags: set[str] = field(default_factory=set)
    ended: bool = False


@dataclass(eq=False, slots=True)
class Media:
    """Where a party takes media. A relay passes a description on with its own address in it."""

    call: Call
    description: Description
    of_caller: bool
    order: int  # in which the addresses were first announced
    hop: tuple[Endpoint, Endpoint]  # of the message that did so
    contested: bool  # another call has the address too
    replaced: bool = False


class Signalling:
    """The calls of a capture, by the addresses of their media."""

    def __init__(self) -> None:
        self.media: dict[Endpoint, Media] = {}
        self._calls: OrderedDict[str, Call] = OrderedDict()
        self._ended: OrderedDict[Call, float] = OrderedDict()
        self._order = count()

    def take(self, message: Message, hop: tuple[Endpoint, Endpoint], now: float) -> None:
        call = self._calls.get(message.call_id)
        if message.method in ("BYE", "CANCEL"):
            if call and not call.ended:
                call.ended, self._ended[call] = True, now
            return
        if not message.media:
            return
        if call is None or (call.ended and message.method == "INVITE"):
            call = self._calls[message.call_id] = Call(message.call_id)
        self._calls.move_to_end(call.id)
        if len(self._calls) > MOST_CALLS:
            self._forget(next(iter(self._calls.values())))
        from_callee = message.from_tag in call.callee_tags
        if message.to_tag and not from_callee and len(call.callee_tags) < MOST_MEDIA:
            call.callee_tags.add(message.to_tag)
        of_caller = (message.method is not None) != from_callee
        for media in call.media:
            if (media.hop, media.of_caller) == (hop, of_caller):
                media.replaced = True
        for description in reversed(message.media):  # of those that share a port, the first holds
            self._announce(call, description, of_caller, hop)

    def advance(self, now: float) -> None:
        while self._ended and now - next(iter(self._ended.values())) > AFTER_BYE_SECONDS:
            self._forget(next(iter(self._ended)))

    def _announce(
        self, call: Call, new: Description, of_caller: bool, hop: tuple[Endpoint, Endpoint]
    ) -> None:
        old = self.media.get(new.endpoint)
        if old and old.call is call:
            old.description = new._replace(formats=old.description.formats | new.formats)
            old.replaced = False
            return
        contested = old is not None and not old.call.ended
        media = Media(call, new, of_caller, next(self._order), hop, contested)
        self.media[new.endpoint] = media
        call.media.append(media)
        if len(call.media) > MOST_MEDIA:
            self._withdraw(call.media.pop(0))

    def _forget(self, call: Call) -> None:
        self._ended.pop(call, None)
        if self._calls.get(call.id) is call:
            del self._calls[call.id]
        while call.media:
            self._withdraw(call.media.pop())

    def _withdraw(self, media: Media) -> None:
        if self.media.get(media.description.endpoint) is media:
            del self.media[media.description.endpoint]
