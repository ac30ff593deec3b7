#include "runtime/base/quantity.h"

#include "tests/support/test.h"

struct reading {
    const char *text;
    int64_t amount;
    const char *normal;
};

static void cpu_is_read_exactly_and_rounded_up(UNUSED void **state)
{
    static const struct reading cases[] = {
        { "0", 0, "0" },
        { "500m", 500, "500m" },
        { "2", 2000, "2" },
        { "+.5", 500, "500m" },
        { "1.", 1000, "1" },
        { "1.001", 1001, "1001m" },
        { "0.07", 70, "70m" },
        { "0.0001", 1, "1m" },
        { "1n", 1, "1m" },
        { "1e3", 1000000, "1000" },
        { "25E-2", 250, "250m" },
        { "1e-999", 1, "1m" },
        { "0e999", 0, "0" },
        { "100k", QUANTITY_MAX_MILLI, "100000" },
        { "1.000000000000000000000000000001", 1001, "1001m" },
    };
    struct error err;
    int64_t milli = -1;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_ok(quantity_parse_milli(cases[i].text, &milli, &err));
        assert_int_equal(milli, cases[i].amount);
        assert_string_equal(quantity_format_milli(milli).text, cases[i].normal);
    }
}

static void memory_is_read_exactly_and_rounded_up(UNUSED void **state)
{
    static const struct reading cases[] = {
        { "0Gi", 0, "0" },
        { "4Gi", INT64_C(4) << 30, "4Gi" },
        { "100M", 100000000, "100M" },
        { "1.5Gi", 1536 << 20, "1536Mi" },
        { "1.2Gi", 1288490189, "1288490189" },
        { "129e6", 129000000, "129M" },
        { "0.25Pi", QUANTITY_MAX_BYTES, "256Ti" },
        { "0.00009Ei", 103762935414617, "103762935414617" },
    };
    struct error err;
    int64_t bytes = -1;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_ok(quantity_parse_bytes(cases[i].text, &bytes, &err));
        assert_int_equal(bytes, cases[i].amount);
        assert_string_equal(quantity_format_bytes(bytes).text, cases[i].normal);
    }
}

static void what_is_no_amount_is_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "not a quantity" },
        { ".", "not a quantity" },
        { "Gi", "not a quantity" },
        { "1.2.3", "not a quantity" },
        { "0x10", "not a quantity" },
        { "1,5", "not a quantity" },
        { "nan", "not a quantity" },
        { "-1", "is negative" },
        { "1e999", "is above" },
        { "0.99Ei", "is above" },
        { "16Ei", "is above" },
        { "256.001Ti", "is above" },
        { "18446744073709551617", "is above" },
        { "0.000000000000000000000000000000000000001", "not a quantity" },
    };
    struct error err;
    int64_t amount;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_fails(quantity_parse_milli(cases[i][0], &amount, &err), cases[i][1]);
        assert_fails(quantity_parse_bytes(cases[i][0], &amount, &err), cases[i][1]);
    }
}

static void a_likely_slip_gets_a_hint(UNUSED void **state)
{
    struct error err;
    int64_t amount;

    assert_fails(quantity_parse_bytes("4GB", &amount, &err), "did you mean 4G or 4Gi?");
    assert_fails(quantity_parse_bytes("1.5 mib", &amount, &err), "did you mean 1.5M or 1.5Mi?");
    assert_fails(quantity_parse_bytes("8K", &amount, &err), "did you mean 8k or 8Ki?");
    assert_fails(quantity_parse_bytes("512m", &amount, &err), "did you mean 512Mi?");
    assert_fails(quantity_parse_milli("500M", &amount, &err), "did you mean 500m?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_is_read_exactly_and_rounded_up),
        cmocka_unit_test(memory_is_read_exactly_and_rounded_up),
        cmocka_unit_test(what_is_no_amount_is_refused),
        cmocka_unit_test(a_likely_slip_gets_a_hint),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
