#include "runtime/base/json.h"

#include "tests/support/test.h"

static void getters_accept_null_and_the_wrong_type(UNUSED void **state)
{
    AUTO(json_release) json_t *doc = test_json("{'text':'a','int':7,'bool':true}");

    assert_string_equal(json_get_text(doc, "text"), "a");
    assert_int_equal(json_get_int(doc, "int"), 7);
    assert_true(json_get_bool(doc, "bool"));
    assert_null(json_get_text(doc, "int"));
    assert_null(json_get_text(NULL, "text"));
    assert_string_equal(json_get_text_or(doc, "bool", "else"), "else");
    assert_int_equal(json_get_int(doc, "text"), 0);
    assert_false(json_get_bool(doc, "int"));
    assert_false(json_has_text(doc, "a"));
}

static void any_bytes_can_be_set_and_written_on_one_line(UNUSED void **state)
{
    AUTO(json_release) json_t *doc = test_json("{'gone':1}");
    AUTO(buf_release) struct buf out = { 0 };

    json_set_text(doc, "gone", NULL);
    json_set_text(doc, "good", "a\nb");
    json_set_text(doc, "bad", "a\xff");
    json_set_int(doc, "n", INT64_MIN);
    json_append(&out, doc);
    assert_string_equal(buf_text(&out),
                        "{\"good\":\"a\\nb\",\"bad\":\"a\\\\xff\",\"n\":-9223372036854775808}");
    assert_null(json_text(NULL));
}

static void a_walk_obeys_break_and_continue(UNUSED void **state)
{
    AUTO(json_release) json_t *array = test_json("[1,2,4,8,16]");
    json_int_t sum = 0;

    JSON_FOREACH(item, array) {
        if (json_integer_value(item) == 2)
            continue;
        if (json_integer_value(item) == 8)
            break;
        sum += json_integer_value(item);
    }
    assert_int_equal(sum, 5);
}

static void strings_are_found_and_joined(UNUSED void **state)
{
    AUTO(json_release) json_t *array = test_json("[1,'a',null,'b']");
    AUTO(buf_release) struct buf out = { 0 };

    assert_true(json_has_text(array, "b"));
    assert_false(json_has_text(array, "c"));
    assert_false(json_has_text(array, NULL));
    json_append_joined(&out, array);
    assert_string_equal(buf_text(&out), "a, b");
}

static void bad_json_is_refused_without_being_quoted(UNUSED void **state)
{
    static const char *const cases[] = {
        "",          "SECRET",    "\"SECRET\"",          "{\"SECRET\":1,\"SECRET\":2}",
        "[\"SECRET", "[] SECRET", "[\"SECRET\\u0000\"]",
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_t *value = NULL;

        assert_fails(json_parse(cases[i], strlen(cases[i]), &value, &err), "JSON at line 1");
        assert_null(strstr(err.message, "SECRET"));
        assert_null(value);
    }
}

static void an_unknown_field_gets_the_nearest_as_a_suggestion(UNUSED void **state)
{
    static const char *const keys[] = { "initiator", "tasks", NULL };
    AUTO(json_release) json_t *cases = test_json("[{'tasks':1},{'task':1},{'colour':1}]");
    struct error err;

    assert_ok(json_check_keys(json_array_get(cases, 0), keys, &err));
    assert_fails(json_check_keys(json_array_get(cases, 1), keys, &err), "mean \"tasks\"?");
    assert_int_equal(json_check_keys(json_array_get(cases, 2), keys, &err), -1);
    assert_string_equal(err.message, "unknown field \"colour\"");
    assert_fails(json_check_keys(cases, keys, &err), "must be an object");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(getters_accept_null_and_the_wrong_type),
        cmocka_unit_test(any_bytes_can_be_set_and_written_on_one_line),
        cmocka_unit_test(a_walk_obeys_break_and_continue),
        cmocka_unit_test(strings_are_found_and_joined),
        cmocka_unit_test(bad_json_is_refused_without_being_quoted),
        cmocka_unit_test(an_unknown_field_gets_the_nearest_as_a_suggestion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
