#include "runtime/resource/config_template.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"

#define CLUSTER                                                                              \
    "{\"parties\": [{\"name\": \"a.b\", \"at\": [\"x\", \"y\"], \"n\": 1.0, \"up\": false}," \
    " {\"name\": \"bob\", \"at\": [\"z\"], \"n\": 2, \"up\": true, \"no\": null}], \"self\": 1}"

static json_t *sample_values(void)
{
    return json_pack("{ss ss ss ss ss ss ss}", "X", "plain", "C", CLUSTER, "LAST", "-1", "a-key",
                     "k", "LOOP", "{{.X}} {{{.X}}}", "KUSCIA_API_TOKEN", "t",
                     "KUSCIA_DOMAIN_KEY_DATA", "k");
}

static void assert_renders(const char *text, const json_t *values, const char *expected)
{
    AUTO(buf_release) struct buf out = { 0 };
    struct error err;

    assert_ok(config_template_check(text, &err));
    assert_ok(config_template_render(text, values, &out, &err));
    assert_string_equal(buf_text(&out), expected);
}

static void forms_are_filled_in_and_the_rest_is_kept(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "" },
        { "{ } }} {", "{ } }} {" },
        { "{{.X}}{{ .X\n}}{{{.X}}}{{.a-key}}", "plainplainplaink" },
        { "{\"a\":{\"b\":{{.X}}}}", "{\"a\":{\"b\":plain}}" },
        { "{\"a\":{{{.C.self}}}}", "{\"a\":1}" },
        { "{{{{{.X}}}}}", "{{plain}}" },
        { "{{.LOOP}}|{{{.LOOP}}}", "{{.X}} {{{.X}}}|{{.X}} {{{.X}}}" },
        { "{{.x}}{{{.NONE.a[0][a=b]}}}{{{.X.a}}}{{{.X[0]}}}{{{.C.parties.name}}}", "" },
        { "{{.KUSCIA_API_TOKEN}}{{{.KUSCIA_DOMAIN_KEY_DATA}}}", "" },
        { "{{{.C.parties[1]}}}",
          "{\"at\":[\"z\"],\"n\":2,\"name\":\"bob\",\"no\":null,\"up\":true}" },
        { "{{{.C.parties[0].at[1]}}}{{{.C.parties[-2].at[-2]}}}{{{.C.parties[-1].at[-1]}}}",
          "yxz" },
        { "{{{.C.parties[2]}}}{{{.C.parties[-3]}}}{{{.C.parties[-99999999999999999999]}}}", "" },
        { "{{{.C.parties[1].no}}}{{{.C.parties[0].up}}}", "false" },
        { "{{{.C.parties[name=a.b].n}}} {{{.C.parties[name=bob].n}}}", "1 2" },
        { "{{{.C.parties[n=1].name}}} {{{.C.parties[n=2].name}}}", "a.b bob" },
        { "{{{.C.parties[up=true].name}}}", "bob" },
        { "{{{.C.parties[n=1.0]}}}{{{.C.parties[no=null]}}}{{{.C.parties[name=]}}}", "" },
        { "{{{.C.parties[.C.self].name}}} {{{.C.parties[0].at[.LAST]}}}", "bob y" },
        { "{{{.C.parties[.X]}}}{{{.C.parties[.NONE]}}}{{{.C.parties[.C]}}}", "" },
    };
    AUTO(json_release) json_t *values = sample_values();

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_renders(cases[i][0], values, cases[i][1]);
}

static void values_are_printed_as_go_prints_them(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "{{.V}}", "\"a\\\n\t\r\"", "\\\"a\\\\\\n\\t\\r\\\"" },
        { "{{.V}}", "\a\b\f\v\x01\x7f", "\\a\\b\\f\\v\\x01\\x7f" },
        { "{{.V}}", "é 隐私😀<'", "é 隐私😀<'" },
        { "{{.V}}", "\u00a0\u2028\U000e0001", "\\u00a0\\u2028\\U000e0001" },
        { "{{.V}}", "{\"b\": 1, \"a\": 2}", "{\\\"b\\\": 1, \\\"a\\\": 2}" },
        { "{{{.V}}}", "{\"b\": 1, \"a\": 2, \"b\": 3}", "{\"a\":2,\"b\":3}" },
        { "{{{.V}}}", "\"a\"\n", "\"a\"\n" },
        { "{{{.V}}}", "1.50", "1.50" },
        { "{{{.V}}}", "{broken", "{broken" },
        { "{{{.V}}}", "[\"<&é\\n\\u0000\\\"/\"]", "[\"\\u003c\\u0026é\\n\\u0000\\\"/\"]" },
        { "{{{.V[0]}}}", "[\"<&é\\n\\\"\"]", "<&é\n\"" },
        { "{{{.V}}}", "[0.1,1.0,-2.50,0.0,1e3,1e-6,1e-7,1e20,1.5e21,0.30000000000000004,5e-324]",
          "[0.1,1,-2.5,0,1000,0.000001,1e-7,100000000000000000000,1.5e+21,0.30000000000000004,"
          "5e-324]" },
        { "{{{.V[0]}}}", "[9007199254740993]", "9007199254740993" },
        { "{{{.V[0]}}}", "[7, 18446744073709551616]", "7" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *values = json_pack("{ss}", "V", cases[i][1]);

        assert_renders(cases[i][0], values, cases[i][2]);
    }
}

static void the_rest_of_gos_syntax_is_refused_with_its_place(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "{{if .X}}a{{end}}", "line 1, column 3: expected a dot and a name; only" },
        { "a\n\n隐私 {{.X | printf \"%q\"}}", "line 3, column 9: expected }}" },
        { "{{- .X}}", "line 1, column 3: " },
        { "{{.X -}}", "line 1, column 6: " },
        { "{{/* note */}}", "line 1, column 3: " },
        { "{{.}}", "line 1, column 4: " },
        { "{{", "line 1, column 3: " },
        { "{{.X", "line 1, column 5: expected }}" },
        { "{{.X.a}}", "line 1, column 5: a path needs three braces" },
        { "{{{ .X}}}", "line 1, column 4: " },
        { "{{{.X}}", "line 1, column 6: expected }}}" },
        { "{{{.X.a | len}}}", "line 1, column 8: expected }}}" },
        { "{{{.X..a}}}", "line 1, column 7: expected a key" },
        { "{{{.X[a]}}}", "line 1, column 7: expected an index" },
        { "{{{.X[=a]}}}", "line 1, column 7: expected an index" },
        { "{{{.X[1}}}", "line 1, column 8: expected ]" },
        { "{{{.X[.Y[0]]}}}", "line 1, column 9: expected ]" },
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_fails(config_template_check(cases[i][0], &err), cases[i][1]);
}

static void the_names_that_it_uses_are_listed_once(UNUSED void **state)
{
    AUTO(json_release)
    json_t *names = config_template_names(
        "KUSCIA_DOMAIN_KEY_DATA {{.X}} {{ .KUSCIA_API_TOKEN }} {{{.X.a[.Y.b]}}}");

    assert_json(names, "{'X': true, 'KUSCIA_API_TOKEN': true, 'Y': true}");
}

static char *repeated(const char *first, const char *text, size_t times, const char *last)
{
    AUTO(buf_release) struct buf out = { 0 };

    buf_append_text(&out, first);
    while (times--)
        buf_append_text(&out, text);
    return xasprintf("%s%s", buf_text(&out), last);
}

static void output_and_searching_have_limits(UNUSED void **state)
{
    AUTO(memory_release) char *list = repeated("[", "0,", 50000, "7]");
    AUTO(memory_release) char *copies = repeated("", "{{.V}}", 50, "");
    AUTO(memory_release) char *searches = repeated("", "{{{.V[a=b]}}}", 50, "");
    AUTO(memory_release) char *lookups = repeated("", "{{{.V[-1]}}}", 20000, "");
    AUTO(memory_release) char *sevens = repeated("", "7", 20000, "");
    AUTO(json_release) json_t *values = json_pack("{ss}", "V", list);
    AUTO(buf_release) struct buf out = { 0 };
    struct error err;

    assert_fails(config_template_render(copies, values, &out, &err), "more than 4194304 bytes");
    assert_fails(config_template_render(searches, values, &out, &err), "searched too many");
    assert_renders(lookups, values, sevens);
}

/* A file is passed on as text, so all that follows a NUL would be lost. */
static void a_value_cannot_cut_the_file_short(UNUSED void **state)
{
    AUTO(json_release) json_t *values = json_pack("{ss}", "V", "{\"a\": \"x\\u0000\"}");
    AUTO(buf_release) struct buf out = { 0 };
    struct error err;

    assert_fails(config_template_render("a: 1\nb: {{{.V.a}}}\ntls: true", values, &out, &err),
                 "line 2, column 14: the value holds a NUL character");
}

static void what_passes_the_check_renders(UNUSED void **state)
{
    static const char *const pieces[] = { "{{",  "{{{.C", "}}",       "}}}",     "{",     "}",
                                          ".X",  "[",     "]",        "[0]",     "[-1]",  " ",
                                          "n=2", ".self", ".parties", "[.LAST]", "{{.C}}" };
    AUTO(json_release) json_t *values = sample_values();
    unsigned seed = 1, passed = 0;
    struct error err;

    for (int round = 0; round < 20000; round++) {
        AUTO(buf_release) struct buf text = { 0 }, out = { 0 };

        for (int count = rand_r(&seed) % 8; count > 0; count--)
            buf_append_text(&text, pieces[(size_t)rand_r(&seed) % ARRAY_SIZE(pieces)]);

        int checked = config_template_check(buf_text(&text), &err);
        assert_int_equal(config_template_render(buf_text(&text), values, &out, &err), checked);
        passed += checked == 0 && strstr(buf_text(&text), "{{{.C");
    }
    assert_true(passed > 100);
}

static void any_number_reads_back_the_same(UNUSED void **state)
{
    unsigned seed = 2;
    struct error err;

    for (int round = 0; round < 5000; round++) {
        int whole = rand_r(&seed) % 1000, fraction = rand_r(&seed), power = rand_r(&seed) % 60 - 30;
        AUTO(memory_release) char *list = xasprintf("[%d.%de%d]", whole, fraction, power);
        AUTO(json_release) json_t *values = json_pack("{ss}", "V", list);
        AUTO(buf_release) struct buf out = { 0 };

        assert_ok(config_template_render("{{{.V[0]}}}", values, &out, &err));
        assert_true(strtod(buf_text(&out), NULL) == strtod(list + 1, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms_are_filled_in_and_the_rest_is_kept),
        cmocka_unit_test(values_are_printed_as_go_prints_them),
        cmocka_unit_test(the_rest_of_gos_syntax_is_refused_with_its_place),
        cmocka_unit_test(the_names_that_it_uses_are_listed_once),
        cmocka_unit_test(output_and_searching_have_limits),
        cmocka_unit_test(a_value_cannot_cut_the_file_short),
        cmocka_unit_test(what_passes_the_check_renders),
        cmocka_unit_test(any_number_reads_back_the_same),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
