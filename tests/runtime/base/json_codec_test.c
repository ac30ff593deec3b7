/* Our writer and our quick reader, held to jansson's on random values and on damaged text. */
#include "runtime/base/alloc.h"
#include "tests/support/test.h"

#define ROUNDS 3000
#define DAMAGES 30

static json_t *random_string(uint64_t *seed)
{
    static const char *const pieces[] = { "a",  "b",  "key", " ",    "\"",   "\\", "/",
                                          "\n", "\t", "\b",  "\x1f", "\x7f", "é",  "😀" };
    AUTO(buf_release) struct buf text = { 0 };
    uint32_t choices = test_random(seed, 8) ? 4 : ARRAY_SIZE(pieces);

    for (uint32_t count = test_random(seed, 5); count > 0; count--)
        buf_append_text(&text, pieces[test_random(seed, choices)]);
    return json_string(buf_text(&text));
}

static json_t *random_scalar(uint64_t *seed)
{
    static const int64_t integers[] = {
        0, 7, -1, 10, 999999999999999999, INT64_MAX, INT64_MIN, 1000000000000000000
    };

    switch (test_random(seed, 6)) {
    case 0:
        return json_integer(integers[test_random(seed, ARRAY_SIZE(integers))]);
    case 1:
        return json_real((test_random(seed, 200) - 100.0) / 3e7);
    case 2:
        return json_boolean(test_random(seed, 2));
    case 3:
        return json_null();
    default:
        return random_string(seed);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static json_t *random_container(uint64_t *seed, int depth)
{
    json_t *container = test_random(seed, 2) ? json_object() : json_array();

    for (uint32_t count = test_random(seed, 5); count > 0; count--) {
        AUTO(json_release) json_t *key = random_string(seed);
        json_t *value = depth > 0 && test_random(seed, 3) == 0 ? random_container(seed, depth - 1)
                                                               : random_scalar(seed);

        if (json_is_object(container))
            json_object_set_new(container, json_string_value(key), value);
        else
            json_array_append_new(container, value);
    }
    return container;
}

/* The copy has no byte to spare, so that a sanitizer sees a read past the end. */
static void assert_read_alike(const char *text, size_t length)
{
    AUTO(memory_release) char *copy = memcpy(xmalloc(MAX(length, 1)), text, length);
    AUTO(json_release) json_t *ours = NULL;
    AUTO(json_release) json_t *theirs = NULL;
    struct error our_error = { 0 }, their_error = { 0 };

    if (json_parse_own(copy, length, &ours, &our_error) !=
            json_parse(copy, length, &theirs, &their_error) ||
        (theirs && !json_equal(ours, theirs)))
        fail_msg("read differently: %.*s", (int)length, text);
    assert_string_equal(our_error.message, their_error.message);
}

static void values_are_written_as_jansson_writes_them(UNUSED void **state)
{
    uint64_t seed = 1;

    for (int round = 0; round < ROUNDS; round++) {
        AUTO(json_release) json_t *value = random_container(&seed, 4);
        AUTO(memory_release) char *expected = json_dumps(value, JSON_COMPACT);
        AUTO(buf_release) struct buf text = { 0 };

        json_append(&text, value);
        assert_string_equal(buf_text(&text), expected);
        assert_int_equal(json_byte_count(value), strlen(expected));
    }
}

static void whole_and_damaged_text_is_read_as_jansson_reads_it(UNUSED void **state)
{
    static const char bytes[] = "{}[],:\"\\ 019-.eatu\n\xc3\xff";
    uint64_t seed = 2;

    for (int round = 0; round < ROUNDS; round++) {
        AUTO(json_release) json_t *value = random_container(&seed, 3);
        AUTO(memory_release) char *text = json_dumps(value, JSON_COMPACT);
        uint32_t length = (uint32_t)strlen(text);

        assert_read_alike(text, length);
        assert_read_alike(text, test_random(&seed, length));
        for (int damage = 0; damage < DAMAGES; damage++) {
            char *place = text + test_random(&seed, length), before = *place;

            *place = bytes[test_random(&seed, sizeof bytes)];
            assert_read_alike(text, length);
            *place = before;
        }
    }
}

static void nesting_has_janssons_limit(UNUSED void **state)
{
    static const size_t depths[] = { 64, 65, 66, 2048, 2049, 100000 };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(depths); i++) {
        AUTO(buf_release) struct buf text = { 0 };

        for (size_t level = 0; level < depths[i / 2]; level++)
            buf_append_text(&text, i % 2 && level == 9 ? " [" : "[");
        for (size_t level = 0; level < depths[i / 2]; level++)
            buf_append_text(&text, "]");
        assert_read_alike(buf_text(&text), text.length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_written_as_jansson_writes_them),
        cmocka_unit_test(whole_and_damaged_text_is_read_as_jansson_reads_it),
        cmocka_unit_test(nesting_has_janssons_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
