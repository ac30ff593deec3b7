#include "modules/gateway/cord.h"

#include "tests/support/test.h"
#include "tests/support/wire.h"

struct end {
    struct h2_session *session;
    struct cord *cord;
    struct buf frames; /* each one's type, then its body */
    size_t frame_count;
    bool is_closed;
};

struct fixture {
    struct end worker, home;
    int status;
};

static bool on_frame(void *arg, unsigned type, const uint8_t *bytes, size_t length)
{
    struct end *end = arg;

    buf_append(&end->frames, &(uint8_t){ (uint8_t)type }, 1);
    buf_append(&end->frames, bytes, length);
    end->frame_count++;
    return type != CORD_CLAIM;
}

static void on_close(void *arg)
{
    struct end *end = arg;

    cord_free(MOVE(end->cord));
    end->is_closed = true;
}

static const struct cord_events events = { on_frame, on_close };

static void on_request(void *arg, struct h2_stream *stream, UNUSED const struct http_head *head)
{
    struct fixture *f = arg;

    f->home.cord = cord_new(stream, &events, &f->home);
    h2_respond(stream, f->status);
}

static void on_output(UNUSED void *arg)
{
}

static bool move(struct end *from, struct end *to, size_t piece_bytes)
{
    AUTO(buf_release) struct buf bytes = { 0 };
    struct error err;

    assert_ok(h2_session_produce(from->session, &bytes, SIZE_MAX, &err));
    for (size_t at = 0; at < bytes.length; at += piece_bytes)
        assert_ok(h2_session_receive(to->session, buf_data(&bytes) + at,
                                     MIN(piece_bytes, bytes.length - at), &err));
    return bytes.length > 0;
}

static void settle(struct fixture *f, size_t piece_bytes)
{
    for (bool moved = true; moved;) {
        moved = move(&f->worker, &f->home, piece_bytes);
        moved |= move(&f->home, &f->worker, piece_bytes);
    }
}

static void fixture_open(struct fixture *f, int status)
{
    struct h2_session_spec spec = { .on_output = on_output,
                                    .arg = f,
                                    .stream_window_bytes = 20000 };
    struct h2_stream *stream = NULL;
    struct error err;

    *f = (struct fixture){ .worker.session = h2_session_new(&spec), .status = status };
    spec.on_request = on_request;
    f->home.session = h2_session_new(&spec);
    assert_ok(h2_request(f->worker.session, "CONNECT", CORD_AUTHORITY, NULL, &stream, &err));
    f->worker.cord = cord_new(stream, &events, &f->worker);
    settle(f, 4096);
}

static void end_close(struct end *end)
{
    cord_free(end->cord);
    h2_session_free(end->session, NULL);
    buf_release(&end->frames);
}

static void fixture_close(struct fixture *f)
{
    end_close(&f->worker);
    end_close(&f->home);
}

static void frames_arrive_whole_however_the_stream_is_cut_up(UNUSED void **state)
{
    AUTO(fixture_close) struct fixture f;
    AUTO(buf_release) struct buf expected = { 0 };
    uint64_t seed = 4;

    fixture_open(&f, 200);
    for (size_t i = 0; i < 200; i++) {
        size_t length = i == 0 ? UINT16_MAX : test_random(&seed, i % 8 ? 4 : UINT16_MAX);

        buf_append(&expected, &(uint8_t){ CORD_PACKET }, 1);
        pattern_append(&expected, i, length);
        cord_send(f.worker.cord, CORD_PACKET, buf_data(&expected) + expected.length - length,
                  length);
        if (test_random(&seed, 4) == 0)
            settle(&f, 1 + test_random(&seed, 50));
    }
    settle(&f, 1);
    assert_int_equal(f.home.frame_count, 200);
    assert_int_equal(f.home.frames.length, expected.length);
    assert_memory_equal(buf_data(&f.home.frames), buf_data(&expected), expected.length);
}

static void a_stalled_cord_drops_packets_but_nothing_else(UNUSED void **state)
{
    static const uint8_t bytes[PACKET_MAX_BYTES];
    AUTO(fixture_close) struct fixture f;

    fixture_open(&f, 200);
    for (int i = 0; i < 100; i++)
        cord_send_packet(f.worker.cord, &(struct packet){ .bytes = bytes, .length = sizeof bytes });
    cord_send(f.worker.cord, CORD_READY, "!", 1);
    settle(&f, 4096);
    assert_in_range(f.home.frames.length, CORD_UNSENT_MAX_BYTES - sizeof bytes,
                    CORD_UNSENT_MAX_BYTES + sizeof bytes);
    assert_memory_equal(buf_data(&f.home.frames) + f.home.frames.length - 2, "\3!", 2);
}

static void a_frame_out_of_place_closes_both_ends(UNUSED void **state)
{
    AUTO(fixture_close) struct fixture f;

    fixture_open(&f, 200);
    cord_send(f.worker.cord, CORD_CLAIM, "{}", 2);
    cord_send(f.worker.cord, CORD_READY, "!", 1);
    settle(&f, 4096);
    assert_int_equal(f.home.frame_count, 1);
    assert_true(f.home.is_closed && f.worker.is_closed);
}

static void so_does_any_answer_but_200(UNUSED void **state)
{
    AUTO(fixture_close) struct fixture f;

    fixture_open(&f, 404);
    assert_true(f.home.is_closed && f.worker.is_closed);
}

static int pass_verdict(struct fixture *f, const struct error *why_not, struct error *err)
{
    buf_clear(&f->worker.frames);
    cord_send_verdict(f->home.cord, why_not);
    settle(f, 4096);
    return cord_read_verdict(buf_data(&f->worker.frames) + 1, f->worker.frames.length - 1, err);
}

static void a_verdict_keeps_its_meaning_and_a_strange_one_refuses(UNUSED void **state)
{
    static const enum error_code codes[] = { ERROR_UNAVAILABLE, ERROR_NOT_FOUND, ERROR_REFUSED };
    static const char *const strange[] = { "", "[]", "{}", "{\"state\": \"later\"}" };
    AUTO(fixture_close) struct fixture f;
    struct error err;

    fixture_open(&f, 200);
    assert_ok(pass_verdict(&f, NULL, &err));
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        assert_fails(pass_verdict(&f, &(struct error){ codes[i], "100% sure" }, &err), "100% sure");
        assert_int_equal(err.code, codes[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(strange); i++) {
        assert_fails(cord_read_verdict((const uint8_t *)strange[i], strlen(strange[i]), &err),
                     "the home");
        assert_int_equal(err.code, ERROR_REFUSED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_whole_however_the_stream_is_cut_up),
        cmocka_unit_test(a_stalled_cord_drops_packets_but_nothing_else),
        cmocka_unit_test(a_frame_out_of_place_closes_both_ends),
        cmocka_unit_test(so_does_any_answer_but_200),
        cmocka_unit_test(a_verdict_keeps_its_meaning_and_a_strange_one_refuses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
