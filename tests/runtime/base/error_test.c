#include "runtime/base/error.h"

#include "tests/support/test.h"

static void each_layer_adds_its_context_and_keeps_the_code(UNUSED void **state)
{
    struct error err;

    assert_int_equal(error_set(&err, ERROR_LIMIT, "port %d is too high", 70000), -1);
    assert_int_equal(error_prefix(&err, "load route to %s", "bob"), -1);
    assert_string_equal(err.message, "load route to bob: port 70000 is too high");
    assert_int_equal(err.code, ERROR_LIMIT);
}

static void errno_gives_the_cause_and_survives(UNUSED void **state)
{
    struct error err;

    errno = ENOENT;
    assert_int_equal(error_errno(&err, "open %s", "a"), -1);
    assert_int_equal(errno, ENOENT);
    assert_string_equal(err.message, "open a: No such file or directory");
    assert_int_equal(err.code, ERROR_NOT_FOUND);
    errno = EIO;
    error_write_errno(&err, "read");
    assert_int_equal(err.code, ERROR_FAILED);
}

static void a_message_may_quote_the_old_one_and_is_cut_to_fit(UNUSED void **state)
{
    struct error err;

    error_write(&err, ERROR_FAILED, "old");
    error_write(&err, ERROR_FAILED, "[%s]", err.message);
    assert_string_equal(err.message, "[old]");
    error_write_prefix(&err, "%2000d", 1);
    assert_int_equal(strlen(err.message), sizeof err.message - 1);
}

static void codes_survive_a_trip_through_their_names(UNUSED void **state)
{
    for (enum error_code code = 0; code < ERROR_CODE_COUNT; code++)
        assert_int_equal(error_code_parse(error_code_name(code)), code);
    assert_int_equal(error_code_parse("from_a_later_release"), ERROR_FAILED);
    assert_int_equal(error_code_parse(NULL), ERROR_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layer_adds_its_context_and_keeps_the_code),
        cmocka_unit_test(errno_gives_the_cause_and_survives),
        cmocka_unit_test(a_message_may_quote_the_old_one_and_is_cut_to_fit),
        cmocka_unit_test(codes_survive_a_trip_through_their_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
