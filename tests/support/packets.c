#include "tests/support/packets.h"

#include <netinet/in.h>

static void put(uint8_t *at, uint32_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> 8 * (size - 1 - i));
}

struct sample_packet sample_udp(uint32_t source, uint32_t destination)
{
    struct sample_packet packet = { { [0] = 0x45, [3] = sizeof packet, [9] = IPPROTO_UDP } };

    put(packet.bytes + 12, source, 4);
    put(packet.bytes + 16, destination, 4);
    return packet;
}

struct sample_packet sample_tcp(uint32_t source, uint32_t destination, int port, uint8_t flags)
{
    struct sample_packet packet = sample_udp(source, destination);

    packet.bytes[9] = IPPROTO_TCP;
    put(packet.bytes + 20, SAMPLE_SOURCE_PORT, 2);
    put(packet.bytes + 22, (uint32_t)port, 2);
    put(packet.bytes + 24, SAMPLE_SEQUENCE, 4);
    packet.bytes[32] = 0x50;
    packet.bytes[33] = flags;
    return packet;
}
