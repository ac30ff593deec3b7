#include "modules/gateway/ledger.h"

#include "tests/support/test.h"

static void assert_takes(struct ledger *ledger, size_t max, uint64_t at, const char *text)
{
    const uint8_t *bytes;
    uint64_t offset;

    assert_int_equal(ledger_take(ledger, max, &offset, &bytes), strlen(text));
    assert_int_equal(offset, at);
    assert_memory_equal(bytes, text, strlen(text));
}

static void what_was_not_acknowledged_is_sent_again(UNUSED void **state)
{
    struct ledger ledger = { 0 };
    struct error err;

    buf_append_text(&ledger.kept, "abcdefgh");
    assert_takes(&ledger, 6, 0, "abcdef");
    assert_ok(ledger_acknowledge(&ledger, 2, &err));
    assert_takes(&ledger, 6, 6, "gh");
    assert_ok(ledger_rewind(&ledger, 5, &err));
    assert_takes(&ledger, 6, 5, "fgh");
    assert_ok(ledger_acknowledge(&ledger, 8, &err));
    assert_takes(&ledger, 6, 8, "");
    assert_null(ledger.kept.memory);
}

static void an_impossible_offset_is_refused_and_changes_nothing(UNUSED void **state)
{
    static const uint64_t impossible[] = { 0, 1, 7, 8, UINT64_MAX };
    struct ledger ledger = { 0 };
    struct error err;

    buf_append_text(&ledger.kept, "abcdefgh");
    assert_takes(&ledger, 6, 0, "abcdef");
    assert_ok(ledger_acknowledge(&ledger, 2, &err));
    assert_ok(ledger_receive(&ledger, 0, 4, &err));
    for (size_t i = 0; i < ARRAY_SIZE(impossible); i++) {
        assert_fails(ledger_acknowledge(&ledger, impossible[i], &err), "impossible");
        assert_fails(ledger_rewind(&ledger, impossible[i], &err), "impossible");
        assert_fails(ledger_receive(&ledger, impossible[i], 1, &err), "skipped or repeated");
    }
    assert_takes(&ledger, 6, 6, "gh");
    assert_int_equal(ledger.received, 4);
    buf_release(&ledger.kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_not_acknowledged_is_sent_again),
        cmocka_unit_test(an_impossible_offset_is_refused_and_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
