#include "cmd/args.h"

#include "tests/support/expect.h"
#include "tests/support/test.h"

#define MAX_WORDS 8

static const struct command sample_command = {
    .name = "sample",
    .operands = "NAME [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .options = (const struct option[]){ { "to", "PEER", "Whom", REQUIRED },
                                        { "tag", "TAG", "Tags", REPEATS },
                                        { "columns", "NAMES", "Columns" },
                                        { "follow", NULL, "Go on", OPTIONAL, 'f' },
                                        { "hidden", NULL, NULL },
                                        { NULL } },
};

static int parse(char *const *words, struct args *args, struct error *err)
{
    return args_parse(&sample_command, words, args, err) < 0
               ? -1
               : args_check(&sample_command, args, err);
}

static void options_and_operands_may_be_mixed(UNUSED void **state)
{
    static const struct {
        char *words[MAX_WORDS];
        const char *options, *operands;
    } cases[] = {
        { { "a", "--to", "bob", "-" }, "{'to': ['bob']}", "['a', '-']" },
        { { "--to=a=b", "-f", "a", "-f" }, "{'to': ['a=b'], 'follow': ['']}", "['a']" },
        { { "--to=", "--tag", "-1", "--tag=--x", "" },
          "{'to': [''], 'tag': ['-1', '--x']}",
          "['']" },
        { { "--to", "bob", "--", "--help", "--" }, "{'to': ['bob']}", "['--help', '--']" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(args_release) struct args args = { 0 };
        struct error err;

        assert_ok(parse(cases[i].words, &args, &err));
        assert_json(args.options, cases[i].options);
        assert_json(args.operands, cases[i].operands);
    }
}

static void wrong_usage_gets_one_clear_message_that_quotes_no_value(UNUSED void **state)
{
    static const struct {
        char *words[MAX_WORDS];
        const char *message;
    } cases[] = {
        { { "--colums=secret" }, "unknown flag --colums; did you mean --columns?" },
        { { "-follow" }, "unknown flag -follow; did you mean --follow?" },
        { { "--hiden" }, "unknown flag --hiden; see `sotto sample --help`" },
        { { "--=secret" }, "unknown flag --;" },
        { { "--follow=secret" }, "--follow takes no value" },
        { { "--to" }, "--to needs a value: PEER" },
        { { "--to", "--follow" }, "--to needs a value: PEER" },
        { { "--to", "secret", "--to", "secret" }, "--to is given twice" },
        { { "--to", "bob" }, "`sotto sample` takes NAME [FILE]" },
        { { "--to", "bob", "a", "b", "secret" }, "`sotto sample` takes NAME [FILE]" },
        { { "a" }, "`sotto sample` needs --to PEER" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(args_release) struct args args = { 0 };
        struct error err;

        assert_fails(parse(cases[i].words, &args, &err), cases[i].message);
        assert_int_equal(err.code, ERROR_INVALID);
        assert_null(strstr(err.message, "secret"));
    }
}

static void a_later_setting_replaces_an_earlier_one_unless_it_repeats(UNUSED void **state)
{
    char *words[] = { "--log-level=info", "--api-san=a", "--log-level=warn", "--api-san=b", NULL };
    AUTO(args_release) struct args args = { 0 };
    struct error err;

    assert_ok(args_parse(&start_command, words, &args, &err));
    assert_json(args.options, "{'log-level': ['warn'], 'api-san': ['a', 'b']}");
}

static void a_file_name_is_kept_byte_for_byte(UNUSED void **state)
{
    AUTO(args_release) struct args args = { 0 };
    struct error err;

    assert_ok(parse((char *[]){ "--to", "\xfe", "caf\xe9.csv", NULL }, &args, &err));
    assert_string_equal(args_operand(&args, 0), "caf\xe9.csv");
    assert_string_equal(args_text(&args, "to"), "\xfe");
}

static void a_list_of_columns_is_quoted_as_in_csv(UNUSED void **state)
{
    static const struct {
        char *text;
        const char *columns, *message;
    } cases[] = {
        { "id,first name", "['id', 'first name']" },
        { "\"a,b\",c", "['a,b', 'c']" },
        { "\"\"\"a\"\"\",5\" disk", "['\\'a\\'', '5\\' disk']" },
        { "", NULL, "--columns has an empty column name" },
        { "a,", NULL, "an empty column name" },
        { "\"\",a", NULL, "an empty column name" },
        { "a,\"b", NULL, "--columns has a quote that is not closed" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(args_release) struct args args = { 0 };
        AUTO(json_release) json_t *columns = NULL;
        struct error err;

        assert_ok(
            parse((char *[]){ "a", "--to=b", "--columns", cases[i].text, NULL }, &args, &err));
        if (cases[i].message) {
            assert_fails(args_columns(&args, "columns", &columns, &err), cases[i].message);
        } else {
            assert_ok(args_columns(&args, "columns", &columns, &err));
            assert_json(columns, cases[i].columns);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_and_operands_may_be_mixed),
        cmocka_unit_test(wrong_usage_gets_one_clear_message_that_quotes_no_value),
        cmocka_unit_test(a_later_setting_replaces_an_earlier_one_unless_it_repeats),
        cmocka_unit_test(a_file_name_is_kept_byte_for_byte),
        cmocka_unit_test(a_list_of_columns_is_quoted_as_in_csv),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
