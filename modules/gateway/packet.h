/* The little that a switch must understand of IPv4 and TCP. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PACKET_MAX_BYTES 65535
#define PACKET_RESET_BYTES 40

struct packet {
    const uint8_t *bytes; /* borrowed */
    size_t length;
    uint32_t source, destination; /* in host order */
    /* If it asks for a new TCP connection, its TCP header and the port that it asks for. */
    const uint8_t *opening;
    int port;
};

/* False for what is not one whole IPv4 packet, and for a piece of a TCP segment. */
bool packet_parse(const uint8_t *bytes, size_t length, struct packet *out);
/* What a host answers to an opening when nothing listens on the port. */
void packet_write_reset(const struct packet *packet, uint8_t out[static PACKET_RESET_BYTES]);
