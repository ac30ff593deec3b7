#include "runtime/rpc/rpc.h"

#include "runtime/base/alloc.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"
#include "tests/support/wire.h"

struct end {
    struct rpc *rpc;
    struct error why_closed;
};

struct fixture {
    struct loop *loop;
    struct end caller, callee;
    struct reply *held[2];
    size_t held_count;
    json_t *heard;
};

static void on_close(void *arg, const struct error *err)
{
    struct end *end = arg;

    end->why_closed = *err;
    rpc_free(MOVE(end->rpc));
}

static void on_echo(void *arg, json_t *params, struct reply *reply)
{
    struct fixture *f = arg;

    json_array_append(f->heard, params);
    reply_send(reply, json_incref(params));
}

static void on_hold(void *arg, UNUSED json_t *params, struct reply *reply)
{
    struct fixture *f = arg;

    f->held[f->held_count++] = reply;
}

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    int fds[2];

    wire_pair(fds);
    f->loop = test_loop();
    f->heard = json_array();
    f->caller.rpc = rpc_new(f->loop, fds[0], on_close, &f->caller);
    f->callee.rpc = rpc_new(f->loop, fds[1], on_close, &f->callee);
    rpc_offer(f->callee.rpc, "echo", on_echo, f);
    rpc_offer(f->callee.rpc, "hold", on_hold, f);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    rpc_free(f->caller.rpc);
    rpc_free(f->callee.rpc);
    loop_free(f->loop);
    json_decref(f->heard);
    free(f);
    return 0;
}

static void calls_arrive_in_order_whatever_their_size(void **state)
{
    enum {
        LARGE_BYTES = 2 << 20
    };
    struct fixture *f = *state;
    AUTO(answer_release) struct answer large = { 0 };
    AUTO(answer_release) struct answer empty = { 0 };
    AUTO(memory_release) char *text = xasprintf("%*s", LARGE_BYTES, "");

    rpc_call(f->caller.rpc, "echo", json_integer(1), NULL);
    rpc_call(f->caller.rpc, "echo", json_string(text), answer_expect(&large, f->loop));
    rpc_call(f->caller.rpc, "echo", json_integer(3), NULL);
    rpc_call(f->caller.rpc, "echo", NULL, answer_expect(&empty, f->loop));
    run_until(f->loop, empty.came);
    assert_false(empty.failed || empty.result);
    assert_int_equal(json_string_length(large.result), LARGE_BYTES);
    json_array_remove(f->heard, 1);
    assert_json(f->heard, "[1, 3]");
}

static void answers_find_their_calls_in_any_order_and_errors_keep_their_code(void **state)
{
    struct fixture *f = *state;
    AUTO(answer_release) struct answer first = { 0 };
    AUTO(answer_release) struct answer second = { 0 };

    rpc_call(f->caller.rpc, "hold", NULL, answer_expect(&first, f->loop));
    rpc_call(f->caller.rpc, "hold", NULL, answer_expect(&second, f->loop));
    run_until(f->loop, f->held_count == 2);
    reply_error(f->held[1], ERROR_CONFLICT, "not UTF-8: \xff");
    run_until(f->loop, second.came);
    assert_false(first.came);
    assert_int_equal(second.err.code, ERROR_CONFLICT);
    assert_contains(second.err.message, "not UTF-8");
    reply_send(f->held[0], json_integer(7));
    run_until(f->loop, first.came);
    assert_json(first.result, "7");

    rpc_call(f->caller.rpc, "missing", NULL, answer_expect(&first, f->loop));
    run_until(f->loop, first.came);
    assert_int_equal(first.err.code, ERROR_UNAVAILABLE);
    assert_contains(first.err.message, "nothing serves missing");
}

static void the_end_of_a_process_fails_the_calls_that_it_served(void **state)
{
    struct fixture *f = *state;
    AUTO(answer_release) struct answer answer = { 0 };

    rpc_call(f->caller.rpc, "hold", NULL, answer_expect(&answer, f->loop));
    run_until(f->loop, f->held_count == 1);
    rpc_free(MOVE(f->callee.rpc));
    assert_false(reply_is_awaited(f->held[0]));
    reply_send(f->held[0], json_object());
    run_until(f->loop, answer.came);
    assert_null(f->caller.rpc);
    assert_int_equal(answer.err.code, ERROR_UNAVAILABLE);
}

static void a_message_that_cannot_be_read_closes_the_socket(UNUSED void **state)
{
    static const struct {
        const char bytes[9], *message;
    } cases[] = {
        { "\x7f\0\0\0{}  ", "is too large" },
        { "\0\0\0\4{'a'", "JSON at line 1" },
        { "\0\0\0\0{}  ", "JSON at line" },
    };
    AUTO(loop_release) struct loop *loop = test_loop();

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct end end = { 0 };
        int fds[2];

        wire_pair(fds);
        end.rpc = rpc_new(loop, fds[0], on_close, &end);
        assert_int_equal(write(fds[1], cases[i].bytes, 8), 8);
        run_until(loop, !end.rpc);
        assert_contains(end.why_closed.message, cases[i].message);
        close(fds[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(calls_arrive_in_order_whatever_their_size, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            answers_find_their_calls_in_any_order_and_errors_keep_their_code, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_end_of_a_process_fails_the_calls_that_it_served, set_up,
                                        tear_down),
        cmocka_unit_test(a_message_that_cannot_be_read_closes_the_socket),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
