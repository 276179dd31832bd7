"""Seeded damage that keeps a format's checksums valid, so that it reaches the code behind them."""

import hashlib
import re
import struct
import zlib

from nooklet.usenet import par2, rar

EDGES = [0, 1, 2, 15, 16, 17, 127, 128, 255, 4095, 65535, *(2**bits - 1 for bits in (31, 32, 40, 63, 64, 70))]
_SNIPPETS = [b"\0", b"\xff", b"/", b"\\", b"../", b"\r\n", b"\n", b"-", b'"', b"<", b"&", b"=", b".", b" "]


def garble(data, chance):
    """One to three small edits."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 3])):
        at, edge = chance.randrange(len(data) + 1), chance.choice(EDGES)
        match chance.randrange(7):
            case 0:
                data[at : at + 1] = bytes(byte ^ 1 << chance.randrange(8) for byte in data[at : at + 1])
            case 1:
                width = chance.choice([1, 2, 4, 8])
                at -= at % min(width, 4) * chance.randrange(2)
                data[at : at + width] = edge.to_bytes(9, "little")[:width]
            case 2:
                data[at : at + chance.randint(1, 3)] = vint(edge)
            case 3:
                del data[at : at + chance.choice([1, 4, 16, 20, 1000])]
            case 4:
                data[at:at] = data[at : at + chance.choice([4, 16, 20, 100])]
            case 5:
                data[at : at + chance.randrange(2)] = chance.choice(_SNIPPETS)
            case 6 if numbers := [found.span() for found in re.finditer(rb"\d+", data)]:
                data[slice(*chance.choice(numbers))] = b"%d" % (edge * chance.choice([1, 1, -1]))
    return bytes(data)


def vint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + vint(number >> 7)


def par2_packet(set_id, kind, body):
    digest = hashlib.md5(set_id + kind + body).digest()
    return par2.HEADER.pack(par2.MAGIC, par2.HEADER.size + len(body), digest, set_id, kind) + body


def par2_packets(data):
    """Each one's set, kind and body."""
    while data:
        _, length, _, set_id, kind = par2.HEADER.unpack_from(data)
        yield set_id, kind, data[par2.HEADER.size : length]
        data = data[length:]


def with_packet(files, packet, body):
    """`files`, with another body in every copy of one PAR2 packet."""
    old, new = par2_packet(*packet), par2_packet(*packet[:2], body)
    return {name: data.replace(old, new) for name, data in files.items()}


def garble_par2(files, chance):
    index = next(data for name, data in files.items() if name.endswith(".par2"))
    packet = chance.choice([each for each in par2_packets(index) if b"Creator" not in each[1]])
    return with_packet(files, packet, garble(packet[2], chance))


def rar4_header(fields):
    """`fields` begins with the type and the flags, and has room for the size."""
    fields = fields[:3].ljust(3, b"\0") + struct.pack("<H", 7 + len(fields[5:])) + fields[5:]
    return struct.pack("<H", zlib.crc32(fields) & 0xFFFF) + fields


def rar5_header(fields):
    sized = vint(len(fields)) + fields
    return struct.pack("<I", zlib.crc32(sized)) + sized


def rar_headers(volume):
    """The span and the fields of each header, of a volume that does not hide them."""
    is_rar5 = volume.startswith(rar.RAR5_SIGNATURE)
    kind = rar.Rar5Reader if is_rar5 else rar.Rar4Reader
    reader = kind(lambda at, count: volume[at : at + count], (), rar.KeyBudget())
    while not reader.volume.is_read and (at := reader.position) < len(volume):
        if is_rar5:
            assert volume[at + 4] < 0x80
            yield at, (end := at + 5 + volume[at + 4]), volume[at + 5 : end]
        else:
            yield at, (end := at + struct.unpack_from("<H", volume, at + 5)[0]), volume[at + 2 : end]
        reader.read_header()


def garble_rar(volumes, chance):
    volume = volumes[name := chance.choice(list(volumes))]
    start, end, fields = chance.choice(list(rar_headers(volume)))
    seal = rar5_header if volume.startswith(rar.RAR5_SIGNATURE) else rar4_header
    return volumes | {name: volume[:start] + seal(garble(fields, chance)) + volume[end:]}


def garble_yenc(article, chance):
    """One of its =ybegin, =ypart and =yend lines."""
    line = chance.choice(re.findall(rb"(?m)^=y(?:begin|part|end) .*\n", article))
    return article.replace(line, garble(line, chance))
