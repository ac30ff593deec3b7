/* IPv4 packets for tests, laid out by hand from RFC 791 and RFC 9293. Checksums are left at 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SAMPLE_SYN 0x02
#define SAMPLE_ACK 0x10
#define SAMPLE_SOURCE_PORT 40000
#define SAMPLE_SEQUENCE UINT32_C(0x01020304)

struct sample_packet {
    uint8_t bytes[40];
};

struct sample_packet sample_tcp(uint32_t source, uint32_t destination, int port, uint8_t flags);
struct sample_packet sample_udp(uint32_t source, uint32_t destination);
