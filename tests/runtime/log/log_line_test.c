#include "runtime/log/log_line.h"

#include "runtime/base/text.h"
#include "tests/support/test.h"

#define LOG_MODULE "gateway"
#define WALL_MS INT64_C(1769903999123)
#define TIME "2026-01-31T23:59:59.123Z"

static void assert_line(enum log_format format, enum log_level level, const struct log_tags *tags,
                        const char *message, const char *expected)
{
    AUTO(buf_release) struct buf line = { 0 };

    log_line_append(&line, format, &(struct log_event){ WALL_MS, level, tags, message });
    assert_string_equal(buf_text(&line), expected);
}

static void text_shows_only_the_tags_that_are_set(UNUSED void **state)
{
    assert_line(LOG_FORMAT_TEXT, LOG_LEVEL_INFO, TAGS(.job = "j", .task = "t", .peer = "p"), "hi",
                TIME " INFO  gateway job=j task=t peer=p: hi\n");
    assert_line(LOG_FORMAT_TEXT, LOG_LEVEL_ERROR, TAGS(.peer = "bob"), "hi",
                TIME " ERROR gateway peer=bob: hi\n");
    assert_line(LOG_FORMAT_TEXT, LOG_LEVEL_WARN, TAGS(), "", TIME " WARN  gateway: \n");
}

static void json_shows_only_the_tags_that_are_set(UNUSED void **state)
{
    assert_line(LOG_FORMAT_JSON, LOG_LEVEL_DEBUG, TAGS(.job = "j", .peer = "p"), "say \"hi\"",
                "{\"time\":\"" TIME "\",\"level\":\"debug\",\"module\":\"gateway\",\"job\":\"j\","
                "\"peer\":\"p\",\"message\":\"say \\\"hi\\\"\"}\n");
}

static void a_tag_cannot_fake_another_tag_or_the_message(UNUSED void **state)
{
    assert_line(LOG_FORMAT_TEXT, LOG_LEVEL_INFO, TAGS(.job = "j peer=x: ok\n"), "hi",
                TIME " INFO  gateway job=j\\x20peer\\x3dx\\x3a\\x20ok\\x0a: hi\n");
}

static void a_message_cannot_forge_a_line(UNUSED void **state)
{
    assert_line(LOG_FORMAT_TEXT, LOG_LEVEL_INFO, TAGS(), "a\r\nb\x1b[2J\xff",
                TIME " INFO  gateway: a\\r\\nb\\u001b[2J\\xff\n");
}

static void a_message_is_cut_only_when_it_does_not_fit(UNUSED void **state)
{
    size_t room = LOG_LINE_MAX_BYTES - strlen(TIME " INFO  gateway: \n");

    for (size_t extra = 0; extra < 2; extra++) {
        AUTO(buf_release) struct buf line = { 0 };
        char message[LOG_LINE_MAX_BYTES] = "";

        memset(message, 'x', room + extra);
        log_line_append(&line, LOG_FORMAT_TEXT,
                        &(struct log_event){ WALL_MS, LOG_LEVEL_INFO, TAGS(), message });
        assert_int_equal(line.length, LOG_LINE_MAX_BYTES);
        assert_string_equal(buf_text(&line) + line.length - 5, extra ? "x...\n" : "xxxx\n");
    }
}

static const char *awkward_text(struct buf *text, uint64_t *seed, uint32_t max_pieces)
{
    static const char *const pieces[] = {
        "a", " ", "\"", "\\", "\n", "\x01", "\xff", "\xe2\x80", "\u00e9", "\u4e2d", "\U0001f600",
    };

    for (uint32_t left = test_random(seed, max_pieces); left > 0; left--)
        buf_append_text(text, pieces[test_random(seed, ARRAY_SIZE(pieces))]);
    return buf_text(text);
}

static void any_event_gives_one_valid_line_that_relays_unchanged(UNUSED void **state)
{
    uint64_t seed = 1;
    struct error err;

    for (int round = 0; round < 200; round++) {
        AUTO(buf_release) struct buf tag = { 0 };
        AUTO(buf_release) struct buf message = { 0 };
        AUTO(buf_release) struct buf line = { 0 };
        AUTO(buf_release) struct buf relayed = { 0 };
        enum log_format format = round % 2 ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
        const char *value = awkward_text(&tag, &seed, 300);
        struct log_event event = { WALL_MS, LOG_LEVEL_INFO,
                                   TAGS(.job = value, .task = value, .peer = value),
                                   awkward_text(&message, &seed, 6000) };

        log_line_append(&line, format, &event);
        assert_in_range(line.length, 1, LOG_LINE_MAX_BYTES);
        assert_int_equal(strcspn(buf_text(&line), "\n"), line.length - 1);

        AUTO(json_release) json_t *utf8 = json_string(buf_text(&line));
        AUTO(json_release) json_t *parsed = NULL;
        assert_non_null(utf8);
        if (format == LOG_FORMAT_JSON) {
            assert_ok(json_parse(buf_data(&line), line.length, &parsed, &err));
            assert_int_equal(json_object_size(parsed), 7);
        }

        log_line_append_relayed(&relayed, buf_text(&line), line.length - 1);
        assert_string_equal(buf_text(&relayed), buf_text(&line));
    }
}

static void a_relayed_line_that_is_not_ours_is_tamed(UNUSED void **state)
{
    AUTO(buf_release) struct buf line = { 0 };
    char huge[2 * LOG_LINE_MAX_BYTES] = "";

    log_line_append_relayed(&line, "a\nb\0c", 5);
    assert_string_equal(buf_text(&line), "a\\nb\\u0000c\n");
    buf_clear(&line);
    log_line_append_relayed(&line, huge, sizeof huge);
    assert_int_equal(line.length, LOG_LINE_MAX_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_shows_only_the_tags_that_are_set),
        cmocka_unit_test(json_shows_only_the_tags_that_are_set),
        cmocka_unit_test(a_tag_cannot_fake_another_tag_or_the_message),
        cmocka_unit_test(a_message_cannot_forge_a_line),
        cmocka_unit_test(a_message_is_cut_only_when_it_does_not_fit),
        cmocka_unit_test(any_event_gives_one_valid_line_that_relays_unchanged),
        cmocka_unit_test(a_relayed_line_that_is_not_ours_is_tamed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
