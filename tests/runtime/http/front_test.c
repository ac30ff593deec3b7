/* What a caller that writes its own bytes is told, and what the backend then sees. */
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define EMPTY_OK "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"

static int set_up(void **state)
{
    *state = proxy_new(true, true);
    proxy_serve(*state);
    return 0;
}

static int tear_down(void **state)
{
    proxy_free(*state);
    return 0;
}

static int call(struct proxy *p, const char *text)
{
    int fd = proxy_connect(p);

    proxy_send(p, fd, text);
    return fd;
}

static void answer_empty(struct proxy *p, size_t index)
{
    run_until(p->loop, proxy_served(p, index)->has_ended);
    leg_answer(MOVE(p->served[index].leg), 200, "");
}

static void assert_refused(struct proxy *p, const char *request, int status)
{
    AUTO(memory_release) char *line = xasprintf("HTTP/1.1 %d ", status);
    AUTO(buf_release) struct buf answer = { 0 };

    proxy_read_rest(p, call(p, request), &answer);
    if (!text_starts_with(buf_text(&answer), line))
        fail_msg("%.200s\nwas answered\n%s", request, buf_text(&answer));
    for (size_t i = 0; i < p->served_count; i++)
        assert_false(p->served[i].has_ended);
}

static void requests_in_doubt_are_refused_and_their_connections_closed(void **state)
{
    static const struct {
        int status;
        const char *request;
    } cases[] = {
        { 400, "\x16\x03\x01\x02\x01" },
        { 400, "GET /\r\n\r\n" },
        { 400, "GET / HTTP/2.0\r\nHost: a\r\n\r\n" },
        { 400, "GET / HTTP/1.1\r\n\r\n" },
        { 400, GET "Host: a\r\n\r\n" },
        { 400, "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n" },
        { 400, "GET / HTTP/1.1\r\nHost: a b\r\n\r\n" },
        { 400, "GET http://user@a/ HTTP/1.1\r\nHost: a\r\n\r\n" },
        { 400, "GET https://a/ HTTP/1.1\r\nHost: a\r\n\r\n" },
        { 400, "GET * HTTP/1.1\r\nHost: a\r\n\r\n" },
        { 400, "GET /a\tb HTTP/1.1\r\nHost: a\r\n\r\n" },
        { 400, "GET / HTTP/1.1\nHost: a\n\n" },
        { 400, GET "A: b\rXC: d\r\n\r\n" },
        { 400, GET "A: b\r\n c\r\n\r\n" },
        { 400, GET "A : b\r\n\r\n" },
        { 400, GET "A b: c\r\n\r\n" },
        { 400, GET ": b\r\n\r\n" },
        { 400, GET "A: b\x01\r\n\r\n" },
        { 400, GET "\rX" },
        { 400, POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx" },
        { 400, POST "Content-Length: 1, 1\r\n\r\nx" },
        { 400, POST "Content-Length: +1\r\n\r\nx" },
        { 400, POST "Content-Length : 1\r\n\r\nx" },
        { 400, POST "Content-Length:\r\n\r\n" },
        { 400, POST "Content-Length: 18446744073709551615\r\n\r\n" },
        { 400, POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" },
        { 400, POST "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n" },
        { 400, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" },
        { 501, POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n" },
        { 501, POST "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n" },
        { 501, POST "Transfer-Encoding:\r\n\r\n" },
        { 400, CHUNKED "1\r\nxYY0\r\n\r\n" },
        { 400, CHUNKED "1\nx\r\n0\r\n\r\n" },
        { 400, CHUNKED "1;a\nx\r\nx\r\n0\r\n\r\n" },
        { 400, CHUNKED "-1\r\nx\r\n0\r\n\r\n" },
        { 400, CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n" },
        { 400, CHUNKED "0\r\nA b: c\r\n\r\n" },
        { 431, GET "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q\r\n\r\n" },
        { 501, GET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" },
        { 400, "CONNECT a:80 HTTP/1.1\r\nContent-Length: 1\r\n\r\nx" },
        { 407, "CONNECT forbidden:80 HTTP/1.1\r\n\r\n" GET "\r\n" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(*state, cases[i].request, cases[i].status);
}

static void whatever_a_caller_can_prolong_has_a_limit(void **state)
{
    static const struct {
        const char *start, *piece;
    } cases[] = {
        { "GET /", "a" },     { GET "A", "a" },      { GET "A: ", "a" },
        { GET "A:", " " },    { GET, "A: b\r\n" },   { "", "\r\n" },
        { CHUNKED, "0" },     { CHUNKED "1;", "a" }, { CHUNKED "0\r\n", "A: b\r\n" },
        { GET, "TE: a\r\n" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_release) struct buf request = { 0 };

        buf_append_text(&request, cases[i].start);
        while (request.length < 2 * HTTP_FIELDS_MAX_BYTES)
            buf_append_text(&request, cases[i].piece);
        assert_refused(*state, buf_text(&request), 431);
    }
}

static void a_proxy_request_names_its_host_in_its_target(void **state)
{
    struct proxy *p = *state;

    call(p, "GET HTTP://b.svc:80?q HTTP/1.1\r\nHost: a\r\nProxy-Authorization: secret\r\n"
            "Connection: x-private, x-source\r\nX-Private: 1\r\nX-Public: 2 \r\n\r\n");

    const struct http_head *got = leg_request(proxy_served(p, 0)->leg);
    assert_string_equal(got->authority, "b.svc:80");
    assert_string_equal(got->path, "/?q");
    assert_string_equal(http_fields_get(&got->fields, "x-public"), "2");
    assert_string_equal(http_fields_get(&got->fields, "x-source"), "proxy");
    assert_int_equal(got->fields.count, 2);
}

static void a_407_says_how_to_authenticate(void **state)
{
    static const char start[] = "HTTP/1.1 407 Proxy Authentication Required\r\n"
                                "proxy-authenticate: Basic realm=\"sotto\"\r\n";
    struct proxy *p = *state;
    int fd = call(p, GET "\r\n");

    leg_answer(MOVE(proxy_served(p, 0)->leg), 407, "");
    proxy_expect(p, fd, start);
    proxy_expect(p, call(p, "CONNECT forbidden:80 HTTP/1.1\r\n\r\n"), start);
}

static void pipelined_requests_are_served_in_turn(void **state)
{
    struct proxy *p = *state;
    int fd = call(p, POST "Content-Length: 3\r\n\r\none" CHUNKED "3\r\ntwo\r\n0\r\n\r\n" GET
                          "Connection: close\r\n\r\n" GET "\r\n");

    for (size_t i = 0; i < 3; i++) {
        proxy_served(p, i);
        proxy_settle(p);
        assert_int_equal(p->served_count, i + 1);
        answer_empty(p, i);
    }
    proxy_expect(p, fd,
                 EMPTY_OK EMPTY_OK
                 "HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    proxy_expect_close(p, fd);
    assert_string_equal(buf_text(&p->served[0].body), "one");
    assert_string_equal(buf_text(&p->served[1].body), "two");
    assert_int_equal(p->requests, 3);
}

static void an_old_caller_gets_no_chunks_and_still_sees_a_cut(void **state)
{
    struct proxy *p = *state;
    int fd = call(p, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");

    leg_respond(proxy_served(p, 0)->leg, &(struct http_head){ .status = 103 });
    answer_empty(p, 0);
    proxy_expect(p, fd, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: keep-alive\r\n\r\n");
    for (size_t i = 1; i <= 2; i++) {
        AUTO(buf_release) struct buf rest = { 0 };

        proxy_send(p, fd, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");

        struct party *served = proxy_served(p, i);
        leg_respond(served->leg, &(struct http_head){ .status = 200 });
        leg_write(served->leg, "body", 4);
        proxy_expect(p, fd, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nbody");
        if (i == 1)
            leg_end(served->leg, NULL);
        leg_free(MOVE(served->leg));
        assert_int_equal(proxy_read_rest(p, fd, &rest), i == 1);
        fd = proxy_connect(p);
    }
}

static void a_body_is_asked_for_only_when_it_has_a_reader(void **state)
{
    static const char request[] = POST "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n";
    AUTO(buf_release) struct buf answer = { 0 };
    struct proxy *p = *state;
    int fd = call(p, request);

    proxy_expect(p, fd, "HTTP/1.1 100 Continue\r\n\r\n");
    proxy_send(p, fd, "hi");
    assert_false(leg_request(proxy_served(p, 0)->leg)->expects_continue);
    answer_empty(p, 0);
    proxy_expect(p, fd, EMPTY_OK);

    pool_close(p->pool);
    proxy_send(p, fd, request);
    proxy_read_rest(p, fd, &answer);
    assert_true(text_starts_with(buf_text(&answer), "HTTP/1.1 503 "));
}

static void the_body_of_an_answered_request_is_not_taken_for_the_next(void **state)
{
    static const char inner[] = "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n";
    AUTO(memory_release) char *head = xasprintf(POST "Content-Length: %zu\r\n\r\n", strlen(inner));
    struct proxy *p = *state;
    int fd = call(p, head);

    leg_answer(MOVE(proxy_served(p, 0)->leg), 200, "");
    proxy_expect(p, fd, EMPTY_OK);
    proxy_send(p, fd, inner);
    proxy_send(p, fd, GET "\r\n");
    assert_string_equal(leg_request(proxy_served(p, 1)->leg)->path, "/");
}

static void an_offer_of_h2c_is_ignored(void **state)
{
    struct proxy *p = *state;
    int fd = call(p, POST "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
                          "HTTP2-Settings: AAMAAABk\r\nContent-Length: 2\r\n\r\nhi" GET "\r\n");

    answer_empty(p, 0);
    answer_empty(p, 1);
    proxy_expect(p, fd, EMPTY_OK EMPTY_OK);
    assert_string_equal(buf_text(&p->served[0].body), "hi");
}

static void ignore(UNUSED void *arg)
{
}

static void after_connect_either_version_is_served(void **state)
{
    struct proxy *p = *state;
    struct h2_session *session = h2_session_new(&(struct h2_session_spec){ NULL, ignore, p, 100 });
    AUTO(buf_release) struct buf frames = { 0 };
    struct h2_stream *stream = NULL;
    struct error err;
    int fd = call(p, "CONNECT one:80 HTTP/1.1\r\nHost: one:80\r\n\r\n" GET "\r\n");

    answer_empty(p, 0);
    proxy_expect(p, fd, "HTTP/1.1 200 OK\r\n\r\n" EMPTY_OK);
    assert_string_equal(p->tunnel, "one:80");

    fd = call(p, "CONNECT two:80 HTTP/1.0\r\n\r\n");
    proxy_expect(p, fd, "HTTP/1.1 200 OK\r\n\r\n");
    assert_ok(h2_request(session, "POST", "two", "/call", &stream, &err));
    assert_ok(h2_session_produce(session, &frames, SIZE_MAX, &err));
    for (size_t i = 0; i < frames.length; i++) {
        assert_int_equal(send(fd, buf_data(&frames) + i, 1, 0), 1);
        loop_step(p->loop, 0);
    }
    assert_string_equal(leg_request(proxy_served(p, 1)->leg)->path, "/call");
    assert_string_equal(p->tunnel, "two:80");
    h2_stream_free(stream);
    h2_session_free(session, NULL);
}

static void an_h2_request_that_would_break_an_h1_line_goes_nowhere(void **state)
{
    static const char *const cases[][3] = {
        { "GET", "a", "/ HTTP/1.1\r\nX: y" }, { "GET", "a", "/a b" },
        { "GET", "a", "http://b/" },          { "GET / HTTP/1.1", "a", "/" },
        { "GET", "a\r\nX: y", "/" },          { "GET", "u@a", "/" },
        { "CONNECT", "a:80", NULL },          { "GET", "a", "/valid" },
    };
    struct proxy *p = *state;
    struct h2_session *session = h2_session_new(&(struct h2_session_spec){ NULL, ignore, p, 100 });
    struct h2_stream *streams[ARRAY_SIZE(cases)] = { 0 };
    AUTO(buf_release) struct buf frames = { 0 };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_ok(h2_request(session, cases[i][0], cases[i][1], cases[i][2], &streams[i], &err));
    assert_ok(h2_session_produce(session, &frames, SIZE_MAX, &err));
    assert_int_equal(send(proxy_connect(p), buf_data(&frames), frames.length, 0), frames.length);
    assert_string_equal(leg_request(proxy_served(p, 0)->leg)->path, "/valid");
    assert_int_equal(p->requests, 1);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        h2_stream_free(streams[i]);
    h2_session_free(session, NULL);
}

static void a_caller_that_left_is_noticed_although_we_had_stopped_reading(void **state)
{
    struct proxy *p = *state;
    AUTO(memory_release) char *surplus = xasprintf(GET "\r\n%0*d", 100000, 0);
    int fd = call(p, surplus);
    struct party *served = proxy_served(p, 0);

    leg_respond(served->leg, &(struct http_head){ .status = 200 });
    proxy_close_socket(p, fd);
    run_until(p->loop, (leg_write(served->leg, "x", 1), served->is_aborted));
}

static void idle_connections_make_way_and_busy_ones_do_not(void **state)
{
    struct proxy *p = *state;
    int idle = call(p, "GET / HT");

    for (size_t i = 1; i < FRONT_MAX_CONNECTIONS; i++) {
        call(p, GET "\r\n");
        proxy_served(p, i - 1);
    }
    call(p, GET "\r\n");
    proxy_served(p, FRONT_MAX_CONNECTIONS - 1);
    proxy_expect_close(p, idle);
    proxy_expect(p, proxy_connect(p), "HTTP/1.1 503 ");
    assert_int_equal(p->failed, 0);
}

static void streams_past_the_limit_are_answered_503(void **state)
{
    struct proxy *p = *state;
    AUTO(http_head_release) struct http_head more = { .method = "GET", .path = xstrdup("/") };
    struct h2_session *session = h2_session_new(&(struct h2_session_spec){ NULL, ignore, p, 100 });
    AUTO(buf_release) struct buf bytes = { 0 };
    struct h2_stream *stream = NULL;
    struct error err;

    for (size_t i = 0; i < FRONT_MAX_STREAMS; i++)
        proxy_ask(p, "GET", &(struct http_head){ .is_last = true });
    proxy_served(p, FRONT_MAX_STREAMS - 1);

    struct party *past_the_pool = proxy_ask(p, "GET", &(struct http_head){ .is_last = true });
    assert_true(past_the_pool->is_aborted);
    assert_int_equal(past_the_pool->err.code, ERROR_LIMIT);
    assert_int_equal(leg_fate(past_the_pool->leg), LEG_UNREACHED);

    int fd = proxy_connect(p);
    assert_ok(h2_request_head(session, &more, &stream, &err));
    assert_ok(h2_session_produce(session, &bytes, SIZE_MAX, &err));
    assert_int_equal(send(fd, buf_data(&bytes), bytes.length, 0), bytes.length);
    run_until(p->loop,
              wire_read(fd, &bytes) && memmem(buf_data(&bytes), bytes.length, "too many", 8));
    assert_int_equal(p->requests, FRONT_MAX_STREAMS);
    h2_stream_free(stream);
    h2_session_free(session, NULL);
}

static void many_cancelled_calls_do_not_end_a_session(void **state)
{
    struct proxy *p = *state;
    struct party *patient = proxy_ask(p, "GET", &(struct http_head){ .is_last = true });
    AUTO(http_head_release) struct http_head call = { .method = "POST", .path = xstrdup("/") };

    proxy_served(p, 0);
    for (size_t i = 1; i < PROXY_MAX_PARTIES; i++) {
        struct leg *leg = pool_open(p->client, &call);

        proxy_served(p, i);
        leg_free(leg);
    }
    leg_answer(MOVE(p->served[0].leg), 200, "");
    run_until(p->loop, patient->has_ended);
    assert_int_equal(p->dials, 1);
}

static void a_connection_takes_only_one_connect(void **state)
{
    int fd = call(*state, "CONNECT a:80 HTTP/1.1\r\n\r\nCONNECT a:80 HTTP/1.1\r\n\r\n");

    proxy_expect(*state, fd, "HTTP/1.1 200 OK\r\n\r\nHTTP/1.1 405 ");
}

static void a_caller_that_reads_no_503_is_cut_off(void **state)
{
    struct proxy *p = *state;
    AUTO(buf_release) struct buf bytes = { 0 };
    struct h2_session *session = h2_session_new(&(struct h2_session_spec){ NULL, ignore, p, 0 });
    struct h2_stream *streams[64] = { 0 };
    struct error err;
    int fd;

    for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
        assert_ok(h2_request(session, "POST", "a", "/", &streams[i], &err));
    assert_ok(h2_session_produce(session, &bytes, SIZE_MAX, &err));
    for (size_t count = 0; count <= 2 * FRONT_MAX_STREAMS; count += ARRAY_SIZE(streams)) {
        fd = proxy_connect(p);
        assert_int_equal(send(fd, buf_data(&bytes), bytes.length, 0), bytes.length);
        proxy_settle(p);
    }
    proxy_read_rest(p, fd, &bytes);
    assert_int_equal(p->failed, 0);
    h2_session_free(session, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
        h2_stream_free(streams[i]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(requests_in_doubt_are_refused_and_their_connections_closed),
        TEST(whatever_a_caller_can_prolong_has_a_limit),
        TEST(a_proxy_request_names_its_host_in_its_target),
        TEST(a_407_says_how_to_authenticate),
        TEST(pipelined_requests_are_served_in_turn),
        TEST(an_old_caller_gets_no_chunks_and_still_sees_a_cut),
        TEST(a_body_is_asked_for_only_when_it_has_a_reader),
        TEST(the_body_of_an_answered_request_is_not_taken_for_the_next),
        TEST(an_offer_of_h2c_is_ignored),
        TEST(after_connect_either_version_is_served),
        TEST(an_h2_request_that_would_break_an_h1_line_goes_nowhere),
        TEST(a_caller_that_left_is_noticed_although_we_had_stopped_reading),
        TEST(idle_connections_make_way_and_busy_ones_do_not),
        TEST(streams_past_the_limit_are_answered_503),
        TEST(many_cancelled_calls_do_not_end_a_session),
        TEST(a_connection_takes_only_one_connect),
        TEST(a_caller_that_reads_no_503_is_cut_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
