/* Legs and bridges on a session that somebody else moves, as a link's is. */
#include "runtime/http/h2_leg.h"

#include "runtime/base/alloc.h"
#include "runtime/http/bridge.h"
#include "tests/support/test.h"

struct fixture {
    struct loop *loop;
    struct h2_session *client, *server, *onward;
    struct leg *asking[H2_MAX_STREAMS + 1], *served;
    size_t asked;

    struct buf body;
    struct error err;
    int status;
    bool is_done, has_failed;
};

static const struct error cut = { ERROR_UNAVAILABLE, "the link was cut" };
static const struct http_head post = { .method = "POST", .path = "/" };

static void on_output(UNUSED void *arg)
{
}

static void on_request(void *arg, struct h2_stream *stream, UNUSED const struct http_head *head)
{
    struct fixture *f = arg;

    f->served = leg_serve_stream(f->loop, stream);
}

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    struct h2_session_spec client = { NULL, on_output, f, 1000 };

    f->loop = test_loop();
    f->client = h2_session_new(&client);
    f->onward = h2_session_new(&client);
    f->server = h2_session_new(&(struct h2_session_spec){ on_request, on_output, f, 1000 });
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    h2_session_free(f->client, NULL);
    h2_session_free(f->server, NULL);
    h2_session_free(f->onward, NULL);
    for (size_t i = 0; i < f->asked; i++)
        leg_free(f->asking[i]);
    leg_free(f->served);
    buf_release(&f->body);
    loop_free(f->loop);
    free(f);
    return 0;
}

/* To nobody, if `to` is NULL. */
static void move(struct h2_session *from, struct h2_session *to)
{
    AUTO(buf_release) struct buf bytes = { 0 };
    struct error err;

    assert_ok(h2_session_produce(from, &bytes, SIZE_MAX, &err));
    if (to)
        assert_ok(h2_session_receive(to, buf_data(&bytes), bytes.length, &err));
}

#define exchange_until(f, condition) \
    run_until((f)->loop,             \
              (move((f)->client, (f)->server), move((f)->server, (f)->client), condition))

static void on_head(void *arg, const struct http_head *head)
{
    ((struct fixture *)arg)->status = head->status;
}

static void on_result(void *arg, const struct error *err)
{
    struct fixture *f = arg;

    f->is_done = true;
    f->has_failed = err != NULL;
    if (err)
        f->err = *err;
}

static void on_body(void *arg, const struct buf *body, const struct error *err)
{
    buf_append(&((struct fixture *)arg)->body, buf_data(body), body->length);
    on_result(arg, err);
}

static void on_bridged(void *arg, struct leg *unserved, const struct error *err)
{
    struct fixture *f = arg;

    f->served = unserved;
    on_result(f, err);
}

static struct leg *ask(struct fixture *f, const char *body)
{
    static const struct leg_events events = { .on_head = on_head };
    struct leg *leg = f->asking[f->asked++] = leg_open_stream(f->loop, f->client, &post);

    leg_listen(leg, &events, f);
    leg_write(leg, body, strlen(body));
    leg_end(leg, NULL);
    return leg;
}

static void a_body_is_gathered_up_to_its_limit(void **state)
{
    struct fixture *f = *state;

    for (size_t max_bytes = 5; max_bytes >= 4; max_bytes--) {
        ask(f, "hello");
        exchange_until(f, f->served);
        f->is_done = false;
        leg_read_body(f->served, max_bytes, on_body, f);
        assert_false(f->is_done);
        exchange_until(f, f->is_done);
        assert_int_equal(f->has_failed, max_bytes == 4);
        assert_string_equal(buf_text(&f->body), "hello");
        leg_answer(MOVE(f->served), f->has_failed ? 413 : 200, "");
        exchange_until(f, f->status == (f->has_failed ? 413 : 200));
    }
    assert_int_equal(f->err.code, ERROR_LIMIT);
    assert_int_equal(h2_session_stream_count(f->server), 0);
}

static void a_listener_that_comes_late_still_hears_of_the_abort(void **state)
{
    static const struct leg_events events = { .on_abort = on_result };
    struct fixture *f = *state;

    ask(f, "");
    exchange_until(f, f->served);
    h2_session_free(MOVE(f->server), &cut);
    loop_step(f->loop, 0);
    leg_listen(f->served, &events, f);
    assert_false(f->is_done);
    run_until(f->loop, f->is_done);
    assert_string_equal(f->err.message, cut.message);
}

static void a_request_that_never_left_comes_back_with_its_body(void **state)
{
    struct fixture *f = *state;

    ask(f, "hello");
    exchange_until(f, f->served);
    bridge_to_session(MOVE(f->served), f->onward, on_bridged, f);
    loop_step(f->loop, 0);
    h2_session_free(MOVE(f->onward), &cut);
    run_until(f->loop, f->served);
    f->is_done = false;
    leg_read_body(f->served, 5, on_body, f);
    run_until(f->loop, f->is_done);
    assert_string_equal(buf_text(&f->body), "hello");
}

static void a_request_that_may_have_arrived_is_answered_502(void **state)
{
    struct fixture *f = *state;

    ask(f, "hello");
    exchange_until(f, f->served);
    bridge_to_session(MOVE(f->served), f->onward, on_bridged, f);
    move(f->onward, NULL);
    h2_session_free(MOVE(f->onward), &cut);
    exchange_until(f, f->is_done && f->status == 502);
    assert_null(f->served);
}

static void a_full_session_takes_no_more(void **state)
{
    static const struct leg_events events = { .on_abort = on_result };
    struct fixture *f = *state;

    for (size_t i = 0; i < H2_MAX_STREAMS; i++)
        assert_true(leg_is_open(ask(f, "")));

    struct leg *leg = ask(f, "");
    leg_listen(leg, &events, f);
    run_until(f->loop, f->is_done);
    assert_int_equal(f->err.code, ERROR_LIMIT);
    assert_int_equal(leg_fate(leg), LEG_UNREACHED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_body_is_gathered_up_to_its_limit),
        TEST(a_listener_that_comes_late_still_hears_of_the_abort),
        TEST(a_request_that_never_left_comes_back_with_its_body),
        TEST(a_request_that_may_have_arrived_is_answered_502),
        TEST(a_full_session_takes_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
