#include "runtime/base/secret.h"

#include "tests/support/test.h"

static void the_digest_matches_the_published_vector(UNUSED void **state)
{
    assert_string_equal(hex_sha256("abc", 3).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void random_identifiers_are_well_formed_and_differ(UNUSED void **state)
{
    assert_true(hex_is_valid(hex_random(32).text, 32));
    assert_string_not_equal(hex_random(16).text, hex_random(16).text);
}

static void hexadecimal_must_be_lower_case_and_of_the_right_length(UNUSED void **state)
{
    static const char *const bad[] = { NULL, "", "0af", "0aff0", "0AFF", "0afg" };

    assert_true(hex_is_valid("0aff", 2));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(hex_is_valid(bad[i], 2));
}

static void a_prefix_or_nothing_is_not_the_secret(UNUSED void **state)
{
    assert_true(secret_equal("token", "token"));
    assert_false(secret_equal("token", "tokem"));
    assert_false(secret_equal("token", "toke"));
    assert_false(secret_equal("", "token"));
    assert_false(secret_equal(NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_matches_the_published_vector),
        cmocka_unit_test(random_identifiers_are_well_formed_and_differ),
        cmocka_unit_test(hexadecimal_must_be_lower_case_and_of_the_right_length),
        cmocka_unit_test(a_prefix_or_nothing_is_not_the_secret),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
