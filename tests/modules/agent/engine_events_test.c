#include "modules/agent/engine_events.h"

#include "runtime/resource/engine.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"

static void status_release(struct replica_status *status)
{
    free(status->text);
    json_decref(status->progress);
    json_decref(status->summary);
}

/* In `text`, ' stands for ". */
static void feed(struct replica_status *status, const char *text, size_t piece_bytes)
{
    AUTO(buf_release) struct buf input = { 0 };

    for (size_t i = 0; text[i]; i++) {
        buf_append(&input, text[i] == '\'' ? "\"" : &text[i], 1);
        if ((i + 1) % piece_bytes == 0 || !text[i + 1]) {
            engine_events_take(&input, status);
            assert_true(input.length <= 2 * ENGINE_EVENT_MAX_BYTES);
        }
    }
}

static void the_last_progress_and_the_first_failure_are_kept_flat(UNUSED void **state)
{
    static const size_t piece_bytes[] = { 1, 7, SIZE_MAX };

    for (size_t i = 0; i < ARRAY_SIZE(piece_bytes); i++) {
        AUTO(status_release) struct replica_status status = { 0 };

        feed(&status,
             "{'progress': {'step': 'read', 'percent': 1}}\n"
             "{'progress': {'percent': 2, 'rows': ['a', 'b']}}\n"
             "\nnot JSON\n[]\n{'progress': 3}\n"
             "{'failure': {'cause': 'bad_input', 'text': 'first'}}\n"
             "{'failure': {'cause': 'too_large', 'text': 'second'}}\n"
             "{'summary': {'rows_read': 4, 'more': {}}}\n"
             "{'summary': {'rows_read': 5}}",
             piece_bytes[i]);
        assert_json(status.progress, "{'percent': 2}");
        assert_json(status.summary, "{'rows_read': 4}");
        assert_int_equal(status.cause, CAUSE_BAD_INPUT);
        assert_string_equal(status.text, "first");
    }
}

static void a_line_that_is_too_long_is_dropped_and_the_next_is_read(UNUSED void **state)
{
    static const size_t piece_bytes[] = { 1000, SIZE_MAX };
    AUTO(buf_release) struct buf text = { 0 };

    buf_printf(&text, "{'summary': {'x': '%*s'}}\n{'progress': {'percent': 9}}\n",
               5 * ENGINE_EVENT_MAX_BYTES, "");
    for (size_t i = 0; i < ARRAY_SIZE(piece_bytes); i++) {
        AUTO(status_release) struct replica_status status = { 0 };

        feed(&status, buf_text(&text), piece_bytes[i]);
        assert_null(status.summary);
        assert_json(status.progress, "{'percent': 9}");
    }
}

static void the_tail_of_a_long_line_is_no_event(UNUSED void **state)
{
    AUTO(status_release) struct replica_status status = { 0 };
    AUTO(buf_release) struct buf text = { 0 };

    buf_printf(&text, "%0*d{'summary': {}}\n", ENGINE_EVENT_MAX_BYTES + 1, 0);
    feed(&status, buf_text(&text), 1);
    assert_null(status.summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_progress_and_the_first_failure_are_kept_flat),
        cmocka_unit_test(a_line_that_is_too_long_is_dropped_and_the_next_is_read),
        cmocka_unit_test(the_tail_of_a_long_line_is_no_event),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
