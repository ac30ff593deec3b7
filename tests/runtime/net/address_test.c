#include "runtime/net/address.h"

#include <stdio.h>

#include "tests/support/test.h"

static void an_address_is_parsed_classified_and_written_back(UNUSED void **state)
{
    static const struct {
        const char *text, *host;
        int port;
        bool wildcard, loopback;
    } cases[] = {
        { "alice.example:1080", "alice.example", 1080, false, false },
        { "127.example:1", "127.example", 1, false, false },
        { "localhost:0", "localhost", 0, false, true },
        { "127.8.0.1:65535", "127.8.0.1", 65535, false, true },
        { "0.0.0.0:1", "0.0.0.0", 1, true, false },
        { "[::]:1", "::", 1, true, false },
        { "[::1]:1", "::1", 1, false, true },
        { "[2001:db8::7]:1", "2001:db8::7", 1, false, false },
    };
    struct address address;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_ok(address_parse(cases[i].text, &address, &err));
        assert_string_equal(address.host, cases[i].host);
        assert_int_equal(address.port, cases[i].port);
        assert_int_equal(address_is_wildcard(&address), cases[i].wildcard);
        assert_int_equal(address_is_loopback(&address), cases[i].loopback);
        assert_string_equal(address_format(&address).text, cases[i].text);
    }
}

static void a_missing_host_means_every_interface(UNUSED void **state)
{
    struct address address;
    struct error err;

    assert_ok(address_parse(":1080", &address, &err));
    assert_string_equal(address_format(&address).text, "0.0.0.0:1080");
}

static void a_bad_address_is_refused_and_changes_nothing(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "alice", "not HOST:PORT" },
        { "https://alice:1", "not HOST:PORT" },
        { "alice:", "port" },
        { "alice:65536", "above 65535" },
        { "::1:80", "not a host name" },
        { "[alice]:1", "not a host name" },
        { "[]:1", "not a host name" },
        { "a b:1", "not a host name" },
    };
    struct address address = { "kept", 1 };
    char too_long[300];
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_fails(address_parse(cases[i][0], &address, &err), cases[i][1]);
    snprintf(too_long, sizeof too_long, "%0254d:1", 0);
    assert_fails(address_parse(too_long, &address, &err), "too long");
    assert_string_equal(address_format(&address).text, "kept:1");
}

static void a_remote_address_must_be_one_that_can_be_dialled(UNUSED void **state)
{
    static const char *const cases[] = { "alice:0", ":1080", "0.0.0.0:1080", "[::]:1080" };
    struct address address;
    struct error err;

    assert_ok(address_parse_remote("alice:1080", &address, &err));
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_fails(address_parse_remote(cases[i], &address, &err), "a peer cannot dial");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_parsed_classified_and_written_back),
        cmocka_unit_test(a_missing_host_means_every_interface),
        cmocka_unit_test(a_bad_address_is_refused_and_changes_nothing),
        cmocka_unit_test(a_remote_address_must_be_one_that_can_be_dialled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
