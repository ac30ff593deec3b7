#include "modules/gateway/packet.h"

#include "runtime/base/alloc.h"
#include "tests/support/packets.h"
#include "tests/support/test.h"

static void only_a_syn_without_an_ack_is_an_opening(UNUSED void **state)
{
    for (int flags = 0; flags <= UINT8_MAX; flags++) {
        struct sample_packet sample = sample_tcp(0x0a580100, 0x0a580101, 29500, (uint8_t)flags);
        bool opens = (flags & SAMPLE_SYN) && !(flags & SAMPLE_ACK);
        struct packet packet;

        assert_true(packet_parse(sample.bytes, sizeof sample, &packet));
        assert_int_equal(packet.source, 0x0a580100);
        assert_int_equal(packet.destination, 0x0a580101);
        assert_int_equal(packet.opening != NULL, opens);
        assert_int_equal(packet.port, opens ? 29500 : 0);
    }
}

static void what_is_not_one_whole_packet_is_refused(UNUSED void **state)
{
    static const struct {
        size_t at;
        uint8_t value;
        bool is_sound_as_udp;
    } edits[] = {
        { 0, 0x65, false }, /* IPv6 */
        { 0, 0x44, false }, /* a header that is too short */
        { 0, 0x4b, false }, /* one that is longer than the packet */
        { 3, 39, false },   /* the total length */
        { 3, 41, false },   /* likewise */
        { 0, 0x46, true },  /* options, which leave no room for a TCP header */
        { 6, 0x20, true },  /* a first fragment */
        { 7, 0x01, true },  /* a last one */
    };

    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        struct sample_packet tcp = sample_tcp(1, 2, 80, SAMPLE_SYN), udp = sample_udp(1, 2);
        struct packet packet;

        tcp.bytes[edits[i].at] = udp.bytes[edits[i].at] = edits[i].value;
        assert_false(packet_parse(tcp.bytes, sizeof tcp, &packet));
        assert_int_equal(packet_parse(udp.bytes, sizeof udp, &packet), edits[i].is_sound_as_udp);
    }
}

/* Words that include their own checksum add up to a multiple of 65,535. */
static uint64_t sum_of(const uint8_t *bytes, size_t length)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < length; i += 2)
        sum += bytes_read_uint(bytes + i, 2);
    return sum;
}

static void check_reset(const struct packet *packet)
{
    uint8_t bytes[PACKET_RESET_BYTES];
    struct packet reset;

    packet_write_reset(packet, bytes);
    assert_true(packet_parse(bytes, sizeof bytes, &reset));
    assert_null(reset.opening);
    assert_int_equal(reset.source, packet->destination);
    assert_int_equal(reset.destination, packet->source);
    assert_int_equal(bytes_read_uint(bytes + 20, 2), packet->port);
    assert_memory_equal(bytes + 22, packet->opening, 2);
    assert_int_equal(bytes_read_uint(bytes + 28, 4),
                     (uint32_t)(bytes_read_uint(packet->opening + 4, 4) + 1));
    assert_int_equal(bytes[33], 0x14);
    assert_int_equal(sum_of(bytes, 20) % UINT16_MAX, 0);
    assert_int_equal((sum_of(bytes + 12, 28) + 6 + 20) % UINT16_MAX, 0);
}

static void damaged_packets_are_read_within_bounds_and_reset_soundly(UNUSED void **state)
{
    uint64_t seed = 4;
    size_t refused = 0, openings = 0;

    for (int round = 0; round < 20000; round++) {
        struct sample_packet sample =
            sample_tcp(test_random(&seed, UINT32_MAX), test_random(&seed, UINT32_MAX),
                       (int)test_random(&seed, 65536), SAMPLE_SYN);
        size_t length = test_random(&seed, 2) ? sizeof sample : 1 + test_random(&seed, 80);
        AUTO(memory_release) uint8_t *bytes = xcalloc(length, 1);
        struct packet packet;

        sample.bytes[3] = (uint8_t)length;
        memcpy(bytes, sample.bytes, MIN(length, sizeof sample));
        for (uint32_t edits = test_random(&seed, 4); edits > 0; edits--)
            bytes[test_random(&seed, (uint32_t)length)] = (uint8_t)test_random(&seed, 256);
        if (!packet_parse(bytes, length, &packet)) {
            refused++;
        } else if (packet.opening) {
            assert_in_range(packet.opening - bytes, 20, length - 20);
            check_reset(&packet);
            openings++;
        }
    }
    assert_true(refused > 1000 && openings > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_syn_without_an_ack_is_an_opening),
        cmocka_unit_test(what_is_not_one_whole_packet_is_refused),
        cmocka_unit_test(damaged_packets_are_read_within_bounds_and_reset_soundly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
