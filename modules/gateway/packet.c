#include "modules/gateway/packet.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

#include "runtime/base/buf.h"

static bool parse_segment(const uint8_t *segment, size_t length, struct packet *packet)
{
    struct tcphdr tcp;

    if (length < sizeof(tcp))
        return false;
    memcpy(&tcp, segment, sizeof(tcp));
    if ((tcp.th_flags & (TH_SYN | TH_ACK)) == TH_SYN) {
        packet->opening = segment;
        packet->port = ntohs(tcp.th_dport);
    }
    return true;
}

bool packet_parse(const uint8_t *bytes, size_t length, struct packet *out)
{
    struct ip ip;

    if (length < sizeof(ip))
        return false;
    memcpy(&ip, bytes, sizeof(ip));

    size_t header_length = 4 * (size_t)ip.ip_hl;
    if (ip.ip_v != IPVERSION || ntohs(ip.ip_len) != length || header_length < sizeof(ip) ||
        header_length > length)
        return false;

    struct packet packet = { .bytes = bytes,
                             .length = length,
                             .source = ntohl(ip.ip_src.s_addr),
                             .destination = ntohl(ip.ip_dst.s_addr) };
    /* TCP never needs fragments here, and they could hide an opening. */
    if (ip.ip_p == IPPROTO_TCP &&
        ((ntohs(ip.ip_off) & (IP_MF | IP_OFFMASK)) ||
         !parse_segment(bytes + header_length, length - header_length, &packet)))
        return false;
    *out = packet;
    return true;
}

/* RFC 1071, in network order, over an even number of bytes and what `sum` already holds. */
static uint16_t checksum(const void *bytes, size_t length, uint32_t sum)
{
    for (size_t i = 0; i < length; i += 2)
        sum += (uint32_t)bytes_read_uint((const uint8_t *)bytes + i, 2);
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return htons((uint16_t)~sum);
}

static uint32_t halves(uint32_t address)
{
    return (address >> 16) + (address & UINT16_MAX);
}

void packet_write_reset(const struct packet *packet, uint8_t out[static PACKET_RESET_BYTES])
{
    struct tcphdr opening;

    memcpy(&opening, packet->opening, sizeof(opening));

    struct ip ip = { .ip_v = IPVERSION,
                     .ip_hl = sizeof(ip) / 4,
                     .ip_len = htons(PACKET_RESET_BYTES),
                     .ip_ttl = IPDEFTTL,
                     .ip_p = IPPROTO_TCP,
                     .ip_src = { htonl(packet->destination) },
                     .ip_dst = { htonl(packet->source) } };
    struct tcphdr tcp = { .th_sport = opening.th_dport,
                          .th_dport = opening.th_sport,
                          .th_ack = htonl(ntohl(opening.th_seq) + 1),
                          .th_off = sizeof(tcp) / 4,
                          .th_flags = TH_RST | TH_ACK };
    uint32_t pseudo_header =
        halves(packet->source) + halves(packet->destination) + IPPROTO_TCP + (uint32_t)sizeof(tcp);

    ip.ip_sum = checksum(&ip, sizeof(ip), 0);
    tcp.th_sum = checksum(&tcp, sizeof(tcp), pseudo_header);
    memcpy(out, &ip, sizeof(ip));
    memcpy(out + sizeof(ip), &tcp, sizeof(tcp));
}
