/* What a backend that writes its own bytes is sent, and what the caller then sees. */
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

#define SENT_GET "GET / HTTP/1.1\r\nhost: example.svc\r\nx-source: proxy\r\n\r\n"
#define SENT_POST \
    "POST / HTTP/1.1\r\nhost: example.svc\r\nx-source: proxy\r\ncontent-length: 2\r\n\r\nhi"
#define OK "HTTP/1.1 200 OK\r\n"
#define HELLO OK "Content-Length: 5\r\n\r\nhello"

static int set_up(void **state)
{
    *state = proxy_new(true, false);
    return 0;
}

static int set_up_h2(void **state)
{
    *state = proxy_new(true, true);
    return 0;
}

static int tear_down(void **state)
{
    proxy_free(*state);
    return 0;
}

static struct party *get(struct proxy *p)
{
    return proxy_ask(p, "GET", &(struct http_head){ .is_last = true });
}

static struct party *post(struct proxy *p)
{
    struct party *asking =
        proxy_ask(p, "POST", &(struct http_head){ .has_length = true, .length = 2 });

    leg_write(asking->leg, "hi", 2);
    leg_end(asking->leg, NULL);
    return asking;
}

static void assert_answer(struct proxy *p, struct party *asking, int status, const char *part)
{
    run_until(p->loop, asking->has_ended);
    assert_contains(buf_text(&asking->body), part);
    assert_int_equal(asking->answer.status, status);
}

/* Leaves a connection in the pool. */
static int warm_up(struct proxy *p)
{
    struct party *asking = get(p);
    int fd = proxy_accept(p);

    proxy_expect(p, fd, SENT_GET);
    proxy_send(p, fd, HELLO);
    assert_answer(p, asking, 200, "hello");
    return fd;
}

static void requests_are_written_as_http_1_wants_them(void **state)
{
    struct proxy *p = *state;
    struct http_head head = { .is_last = true, .wants_trailers = true };

    http_fields_add(&head.fields, "cookie", "a=1");
    http_fields_add(&head.fields, "cookie", "b=2");
    proxy_ask(p, "POST", &head);
    proxy_expect(p, proxy_accept(p),
                 "POST / HTTP/1.1\r\nhost: example.svc\r\nx-source: proxy\r\ncookie: a=1; b=2\r\n"
                 "te: trailers\r\nconnection: te\r\ncontent-length: 0\r\n\r\n");

    AUTO(http_fields_release) struct http_fields trailers = { 0 };
    head = (struct http_head){ .has_length = true, .length = 2 };
    http_fields_add(&head.fields, "trailer", "x-sum");
    http_fields_add(&trailers, "x-sum", "1");

    struct party *asking = proxy_ask(p, "PUT", &head);
    leg_write(asking->leg, "hi", 2);
    leg_end(asking->leg, &trailers);
    proxy_expect(p, proxy_accept(p),
                 "PUT / HTTP/1.1\r\nhost: example.svc\r\ntrailer: x-sum\r\nx-source: proxy\r\n"
                 "transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nx-sum: 1\r\n\r\n");
}

static void plain_servers_are_understood(void **state)
{
    static const char *const answers[] = {
        "HTTP/1.0 200 OK\r\n\r\nhello",
        "HTTP/1.1 200\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 100 Continue\r\n\r\n" HELLO,
        OK "Upgrade: h2\r\nConnection: Upgrade, close\r\n\r\nhello",
        OK "Transfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    };
    struct proxy *p = *state;

    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        struct party *asking = get(p);
        int fd = proxy_accept(p);

        proxy_expect(p, fd, SENT_GET);
        proxy_send(p, fd, answers[i]);
        shutdown(fd, SHUT_WR);
        assert_answer(p, asking, 200, "hello");
        proxy_expect_close(p, fd);
    }
}

static void an_answer_in_doubt_gives_502(void **state)
{
    static const char *const answers[] = {
        "SSH-2.0-OpenSSH\r\n",
        "HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
        "HTTP/1.1 099 Odd\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
        OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
        OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        OK "Transfer-Encoding: gzip\r\n\r\nxx",
        OK "A: b\r\n c\r\n\r\n",
        OK "A b: c\r\n\r\n",
    };
    struct proxy *p = *state;

    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        struct party *asking = get(p);
        int fd = proxy_accept(p);

        proxy_expect(p, fd, SENT_GET);
        proxy_send(p, fd, answers[i]);
        assert_answer(p, asking, 502, "read the answer: ");
        proxy_expect_close(p, fd);
    }
}

static void a_reset_does_not_end_an_answer_as_a_close_does(void **state)
{
    struct proxy *p = *state;
    struct party *asking = get(p);
    int fd = proxy_accept(p);

    proxy_expect(p, fd, SENT_GET);
    proxy_send(p, fd, OK "\r\nhalf");
    run_until(p->loop, asking->body.length == 4);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    proxy_close_socket(p, fd);
    run_until(p->loop, asking->is_aborted);
    assert_false(asking->has_ended);
}

static void bytes_that_nobody_asked_for_close_the_connection(void **state)
{
    struct proxy *p = *state;
    int fd = warm_up(p);

    proxy_send(p, fd, HELLO);
    proxy_expect_close(p, fd);

    struct party *asking = get(p);
    fd = proxy_accept(p);
    proxy_expect(p, fd, SENT_GET);
    proxy_send(p, fd, HELLO OK);
    assert_answer(p, asking, 200, "hello");
    proxy_expect_close(p, fd);
}

static void a_used_connection_that_fails_has_only_a_harmless_request_repeated(void **state)
{
    struct proxy *p = *state;
    int fd = warm_up(p);
    struct party *asking = get(p);

    proxy_expect(p, fd, SENT_GET);
    proxy_close_socket(p, fd);
    fd = proxy_accept(p);
    proxy_expect(p, fd, SENT_GET);
    proxy_send(p, fd, HELLO);
    assert_answer(p, asking, 200, "hello");

    asking = post(p);
    proxy_expect(p, fd, SENT_POST);
    proxy_close_socket(p, fd);
    assert_answer(p, asking, 502, "closed");

    asking = get(p);
    fd = proxy_accept(p);
    proxy_expect(p, fd, SENT_GET);
    proxy_close_socket(p, fd);
    assert_answer(p, asking, 502, "closed");
    assert_int_equal(p->dials, 3);
}

static void on_aborted(void *is_aborted, UNUSED const struct error *err)
{
    *(bool *)is_aborted = true;
}

static void any_request_that_crossed_the_backends_close_is_declined(void **state)
{
    static const struct leg_events events = { .on_abort = on_aborted };
    struct proxy *p = *state;
    bool is_aborted = false;

    proxy_close_socket(p, warm_up(p));

    struct leg *leg = pool_open(p->pool, &(struct http_head){ .method = "POST", .path = "/" });
    assert_true(leg_is_open(leg));
    leg_listen(leg, &events, &is_aborted);
    leg_write(leg, "hi", 2);
    run_until(p->loop, is_aborted);
    assert_int_equal(leg_fate(leg), LEG_DECLINED);
    leg_free(leg);
}

static void a_repeated_request_has_its_whole_body_or_is_not_repeated(void **state)
{
    struct proxy *p = *state;

    for (size_t more = 0; more < 2; more++) {
        struct http_head head = { .has_length = true, .length = LEG_REWIND_MAX_BYTES + more };
        AUTO(buf_release) struct buf got = { 0 };
        int fd = warm_up(p);
        struct party *asking = proxy_ask(p, "PUT", &head);

        party_write_pattern(asking, 0, head.length);
        leg_end(asking->leg, NULL);
        for (size_t try = 0; try < 2 - more; try++) {
            buf_clear(&got);
            fd = try ? proxy_accept(p) : fd;
            run_until(p->loop, wire_read(fd, &got) && got.length >= head.length &&
                                   pattern_matches(buf_data(&got) + got.length - head.length, 0,
                                                   head.length));
            proxy_close_socket(p, fd);
        }
        assert_answer(p, asking, 502, "closed");
    }
    assert_int_equal(p->dials, 3);
}

static void an_idle_connection_is_closed_before_long(void **state)
{
    proxy_expect_close(*state, warm_up(*state));
}

static void send_frame(int fd, uint8_t type, uint32_t stream, uint64_t payload, size_t length)
{
    AUTO(buf_release) struct buf frame = { 0 };

    buf_append_uint(&frame, length << 16 | (size_t)type << 8, 5);
    buf_append_uint(&frame, stream, 4);
    if (length)
        buf_append_uint(&frame, payload, length);
    assert_int_equal(send(fd, buf_data(&frame), frame.length, 0), frame.length);
}

enum {
    RST_STREAM = 3,
    SETTINGS = 4,
    GOAWAY = 7,
    REFUSED_STREAM = 7
};

static void an_h2_request_that_is_turned_down_goes_out_again(void **state)
{
    AUTO(buf_release) struct buf got = { 0 };
    struct proxy *p = *state;
    struct party *asking = post(p);
    int fd = proxy_accept(p);

    send_frame(fd, SETTINGS, 0, 0, 0);
    run_until(p->loop, wire_read(fd, &got) && memmem(buf_data(&got), got.length, "\x01hi", 3));
    send_frame(fd, RST_STREAM, 1, REFUSED_STREAM, 4);
    run_until(p->loop, wire_read(fd, &got) && memmem(buf_data(&got), got.length, "\x03hi", 3));
    send_frame(fd, GOAWAY, 0, 0, 8);
    proxy_serve(p);
    run_until(p->loop, proxy_served(p, 0)->has_ended);
    assert_string_equal(buf_text(&p->served[0].body), "hi");
    leg_answer(MOVE(p->served[0].leg), 200, "hello");
    assert_answer(p, asking, 200, "hello");
}

static void a_port_that_does_not_speak_h2c_is_named(void **state)
{
    struct proxy *p = *state;
    struct party *asking = get(p);

    proxy_send(p, proxy_accept(p), "HTTP/1.1 400 Bad Request\r\n\r\n");
    assert_answer(p, asking, 503, "does not speak h2c");
}

static void an_h2_connection_that_takes_no_more_requests_is_closed(void **state)
{
    static const uint64_t no_streams = UINT64_C(3) << 32; /* MAX_CONCURRENT_STREAMS, and 0 */
    AUTO(buf_release) struct buf got = { 0 };
    struct proxy *p = *state;
    struct party *asking = post(p);
    int fd = proxy_accept(p);

    send_frame(fd, SETTINGS, 0, 0, 0);
    run_until(p->loop, wire_read(fd, &got) && memmem(buf_data(&got), got.length, "\x01hi", 3));
    send_frame(fd, SETTINGS, 0, no_streams, 6);
    leg_free(MOVE(asking->leg));
    proxy_read_rest(p, fd, &got);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define TEST_H2(name) cmocka_unit_test_setup_teardown(name, set_up_h2, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(requests_are_written_as_http_1_wants_them),
        TEST(plain_servers_are_understood),
        TEST(an_answer_in_doubt_gives_502),
        TEST(a_reset_does_not_end_an_answer_as_a_close_does),
        TEST(bytes_that_nobody_asked_for_close_the_connection),
        TEST(a_used_connection_that_fails_has_only_a_harmless_request_repeated),
        TEST(any_request_that_crossed_the_backends_close_is_declined),
        TEST(a_repeated_request_has_its_whole_body_or_is_not_repeated),
        TEST(an_idle_connection_is_closed_before_long),
        TEST_H2(an_h2_request_that_is_turned_down_goes_out_again),
        TEST_H2(a_port_that_does_not_speak_h2c_is_named),
        TEST_H2(an_h2_connection_that_takes_no_more_requests_is_closed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
