#include "cmd/user_file.h"

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define RANDOM_DOCUMENTS 2000
#define RANDOM_DEPTH 4
#define PICK(seed, array) (array)[test_random(seed, ARRAY_SIZE(array))]

static int parse_bytes(struct user_file *file, const char *name, const char *bytes, size_t length,
                       struct error *err)
{
    AUTO(buf_release) struct buf content = { 0 };

    buf_append(&content, bytes, length);
    return user_file_parse(file, name, &content, err);
}

static int parse(struct user_file *file, const char *text, struct error *err)
{
    return parse_bytes(file, "f", text, strlen(text), err);
}

static void a_file_reads_the_same_however_it_was_saved(UNUSED void **state)
{
    static const struct {
        const char *name, *bytes;
        size_t length;
    } cases[] = {
        { "f", BYTES("k: v") },
        { "f", BYTES("\xef\xbb\xbfk: v\r\n") },
        { "f", BYTES("# note\rk: v\r") },
        { "f", BYTES("%YAML 1.2\n---\nk:\tv # note\n...\n") },
        { "f", BYTES("---\n# note\n---\nk: v\n---\n") },
        { "f", BYTES("\xff\xfek\0:\0 \0v\0") },
        { "f", BYTES("\xfe\xff\0k\0:\0 \0v") },
        { "f", BYTES("k\0:\0 \0v\0") },
        { "f", BYTES("{k: v,}") },
        { "f", BYTES("\xef\xbb\xbf{\r\n\t\"k\":\t\"v\"\r\n}") },
        { "f", BYTES("// note\n{/* a\nb */ \"k\": \"\\u0076\"} // note") },
        { "f.yaml", BYTES("{\"k\": v} # note") },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(user_file_release) struct user_file file = { 0 };
        struct error err;

        assert_ok(parse_bytes(&file, cases[i].name, cases[i].bytes, cases[i].length, &err));
        assert_json(file.body, "{'k': 'v'}");
    }
}

static void a_surrogate_pair_is_one_character(UNUSED void **state)
{
    AUTO(user_file_release) struct user_file whole = { 0 };
    AUTO(user_file_release) struct user_file half = { 0 };
    struct error err;

    assert_ok(parse_bytes(&whole, "f", BYTES("k\0:\0 \0\x3d\xd8\x00\xde"), &err));
    assert_string_equal(json_get_text(whole.body, "k"), "\U0001f600");
    assert_fails(parse_bytes(&half, "f", BYTES("k\0:\0\n\0\x3d\xd8"), &err), "f:2: this is not");
}

static void the_key_decides_the_type(UNUSED void **state)
{
    static const struct {
        const char *text, *body;
    } cases[] = {
        { "job_id: 2024\nalias: 01\nvalue: no\ncpu: 0.5",
          "{'job_id': '2024', 'alias': '01', 'value': 'no', 'cpu': '0.5'}" },
        { "command: [true]\nargs: [sleep, 1.50, '~', '']\ncolumns: [007]",
          "{'command': ['true'], 'args': ['sleep', '1.50', '~', ''], 'columns': ['007']}" },
        { "{\"job_id\": 2024, \"cpu\": 0.10, \"role\": null, \"replicas\": 2}",
          "{'job_id': '2024', 'cpu': '0.10', 'replicas': 2}" },
        { "priority: -3\nrun_seconds: '60'\ntolerable: false",
          "{'priority': -3, 'run_seconds': 60, 'tolerable': false}" },
        { "a:\nb: ~\nc: null\nd: 'null'\ne: {f: }\ng: !!str ~",
          "{'d': 'null', 'e': {}, 'g': '~'}" },
        { "custom_fields: {priority: high}", "{'custom_fields': {'priority': 'high'}}" },
        { "a: 'x\u00a0y'", "{'a': 'x\u00a0y'}" },
        { "a: &x [1]\nb: *x\nreplicas: &n 2\nc: *n",
          "{'a': ['1'], 'b': ['1'], 'replicas': 2, 'c': '2'}" },
        { "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {x: c, <<: [*a, *b]}\nd: {<<: *a, x: ~}",
          "{'a': {'x': 'a', 'y': 'a'}, 'b': {'y': 'b', 'z': 'b'},"
          " 'c': {'x': 'c', 'y': 'a', 'z': 'b'}, 'd': {'y': 'a'}}" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(user_file_release) struct user_file file = { 0 };
        struct error err;

        assert_ok(parse(&file, cases[i].text, &err));
        assert_json(file.body, cases[i].body);
    }
}

static void a_config_keeps_its_numbers_digit_for_digit(UNUSED void **state)
{
    static const struct {
        const char *text, *config;
    } cases[] = {
        { "task_input_config: {a: [7, -2, 0.1, 1.0, 0.00001, 1e-5, True, no, ~, '7'], priority: x}",
          "{\"a\":[7,-2,0.1,1.0,0.00001,1e-5,true,\"no\",null,\"7\"],\"priority\":\"x\"}" },
        { "task_input_config: {a: [007, 1.10, 99999999999999999999, 0x1f, 12e34, 1e999, -0]}",
          "{\"a\":[\"007\",\"1.10\",\"99999999999999999999\",\"0x1f\",\"12e34\",\"1e999\",\"-0\"]"
          "}" },
        { "{\"task_input_config\": {\"a\": [1.10, 99999999999999999999, false]}}",
          "{\"a\":[1.10,99999999999999999999,false]}" },
        { "task_input_config: |\n  {\"a\": 1}\n", "{\"a\": 1}\n" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(user_file_release) struct user_file file = { 0 };
        struct error err;

        assert_ok(parse(&file, cases[i].text, &err));
        assert_string_equal(json_get_text(file.body, "task_input_config"), cases[i].config);
    }
}

static void what_could_be_misread_is_refused_with_its_line(UNUSED void **state)
{
    static const struct {
        const char *text, *message;
    } cases[] = {
        { "", "f:1: the file is empty" },
        { "# note\n---\n", "f:1: the file is empty" },
        { "\n- a", "f:2: expected a mapping" },
        { "a:b", "f:1: expected a mapping" },
        { "a: 1\nb: 2\na: ~", "f:3: \"a\" is given twice, first on line 1" },
        { "{\"a\": 1,\n\"a\": 1}", "f:2: \"a\" is given twice" },
        { "a: 1\n---\nb: 2", "f:2: a second document" },
        { "{\"a\": 1}\n{\"b\": 2}", "f:2: a second document" },
        { "{\"a\": [1,\n]}", "f:1: remove the trailing comma" },
        { "{\"a\": 1\n\"b\": 2}", "f:2: not valid JSON: expected a comma or }" },
        { "{\"a\": [", "but the file ends" },
        { "{\"a\": \"x\ty\"}", "f:1: write a tab inside quotes" },
        { "{\"a\": \"C:\\data\"}", "bad escape" },
        { "{\"a\": \"x\\", "a quote is not closed" },
        { "{\"a\": 'x'}", "double quotes" },
        { "{\"a\": 007}", "expected a number" },
        { "{\"a\": 1} /* note", "comment is not closed" },
        { "a:\n\tb: 1", "f:2: indent with spaces" },
        { "a: 1\nb: caf\xe9", "f:2: this is not UTF-8" },
        { "a: \u201cx\u201d", "curly quotes" },
        { "a: {role:server}", "a space after the colon" },
        { "a: {value: x,y}", "text with a comma needs quotes" },
        { "a: {{name}}", "a key must be text" },
        { "args:\n- ls\n- ~", "f:3: a list has an entry that is empty or null" },
        { "args:\n- a\n - b", "f:2: this text runs on into the next line" },
        { "a: !!set {b: c}", "tags are not supported" },
        { "a: &a [*a]", "no anchor &a" },
        { "a: {<<: b}", "takes a mapping" },
        { "a: 1\nreplicas: 010", "f:2: replicas must be a whole number" },
        { "run_seconds: 1.5", "must be a whole number" },
        { "tolerable: yes", "tolerable must be true or false" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(user_file_release) struct user_file file = { 0 };
        struct error err;

        assert_fails(parse(&file, cases[i].text, &err), cases[i].message);
        assert_int_equal(err.code, ERROR_REFUSED);
    }
}

static void assert_refused(struct buf *text, const char *message)
{
    AUTO(user_file_release) struct user_file file = { 0 };
    struct error err;

    assert_fails(parse(&file, buf_text(text), &err), message);
    buf_clear(text);
}

static void size_and_depth_are_bounded_with_aliases_too(UNUSED void **state)
{
    static const char *const starts[] = { "a: ", "{\"a\": " };
    AUTO(buf_release) struct buf text = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        buf_append_text(&text, starts[i]);
        for (int depth = 0; depth < 100000; depth++)
            buf_append_text(&text, "[");
        assert_refused(&text, "nested more than");
    }
    buf_append_text(&text, "a0: &a0 x\n");
    for (int i = 1; i < 2 * OUTLINE_MAX_DEPTH; i++)
        buf_printf(&text, "a%d: &a%d [*a%d]\n", i, i, i - 1);
    assert_refused(&text, "nested more than");
    buf_append_text(&text, "a0: &a0 x\n");
    for (int i = 1; i < OUTLINE_MAX_DEPTH; i++)
        buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_refused(&text, "written out in full, the file is larger");
}

static void a_refusal_by_the_node_is_traced_to_its_line(UNUSED void **state)
{
    static const char yaml[] = "job_id: j\n"
                               "tasks:\n"
                               "  - alias: a\n"
                               "    parties: &all\n"
                               "      - domain_id: alice\n"
                               "      - domain_id: Bob\n"
                               "        resources:\n"
                               "          cpu: x\n"
                               "  - alias: b\n"
                               "    dependencies:\n"
                               "      - a\n"
                               "      - c\n"
                               "    colour:\n"
                               "      red\n"
                               "    parties: *all\n";
    static const char json[] = "{\"job_id\": \"j\",\n"
                               " \"tasks\": [\n"
                               "  {\"alias\": \"a\",\n"
                               "   \"parties\": [\n"
                               "    {\"domain_id\": \"alice\"},\n"
                               "    {\"domain_id\": \"Bob\",\n"
                               "     \"resources\": {\n"
                               "      \"cpu\": \"x\"}}]},\n"
                               "  {\"alias\": \"b\",\n"
                               "   \"dependencies\": [\n"
                               "    \"a\",\n"
                               "    \"c\"],\n"
                               "   \"colour\":\n"
                               "    \"red\",\n"
                               "   \"parties\": []}]}";
    static const struct {
        const char *message, *place;
    } cases[] = {
        { "job_id is too short", "f:1" },
        { "tasks[0]: parties[1]: resources: cpu \"x\" is no quantity", "f:8" },
        { "tasks[0]: parties[1]: domain \"Bob\" must be 1 to 63", "f:6" },
        { "tasks[1]: app_image is missing", "f:9" },
        { "tasks[1]: dependency \"c\" is no task's alias", "f:12" },
        { "tasks[1]: unknown field \"colour\"; did you mean \"alias\"?", "f:13" },
        { "tasks[1]: parties must not be empty", "f:15" },
        { "tasks[7]: alias is missing", "f:2" },
        { "tasks[0", "f:3" },
        { "the job is too large", "f" },
    };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
        AUTO(user_file_release) struct user_file file = { 0 };
        AUTO(memory_release)
        char *expected = xasprintf("%s: %s", cases[i / 2].place, cases[i / 2].message);
        struct error err;

        assert_ok(parse(&file, i % 2 ? json : yaml, &err));
        error_write(&err, ERROR_REFUSED, "%s", cases[i / 2].message);
        assert_int_equal(user_file_blame(&file, &err), -1);
        assert_string_equal(err.message, expected);
    }
}

/* The first PLAIN_WORDS need no quotes in YAML. */
#define PLAIN_WORDS 10
static const char *const words[] = {
    "007", "1.50", "true", "no",   "2024", "1e3",  "0x1f",      "a b", "caf\u00e9",  "12:30",
    "",    "~",    "null", "a: b", "# c",  "*a\t", "\"q\"\n\\", "[1]", "\U0001f600",
};

/* NOLINTBEGIN(misc-no-recursion): RANDOM_DEPTH bounds it */
static json_t *random_value(uint64_t *seed, int depth, bool is_mapping)
{
    json_t *value = is_mapping ? json_object() : json_array();

    for (uint32_t left = 1 + test_random(seed, 4); left > 0; left--) {
        json_t *child = depth < RANDOM_DEPTH && test_random(seed, 2)
                            ? random_value(seed, depth + 1, test_random(seed, 2))
                            : json_string(PICK(seed, words));

        if (is_mapping)
            json_object_set_new(value, PICK(seed, words), child);
        else
            json_array_append_new(value, child);
    }
    if (is_mapping && test_random(seed, 3) == 0)
        json_set_int(value, "priority", (int64_t)test_random(seed, 200) - 100);
    if (is_mapping && test_random(seed, 3) == 0)
        json_object_set_new(value, "tolerable", json_boolean(test_random(seed, 2)));
    return value;
}

static void render_word(struct buf *out, const char *word)
{
    AUTO(json_release) json_t *string = json_string(word);

    if (text_index(word, words, PLAIN_WORDS) >= 0)
        buf_append_text(out, word);
    else
        json_append(out, string);
}

static void render_yaml(struct buf *out, json_t *value, int indent, const char *line_end)
{
    const char *key;
    json_t *member;

    if (json_is_string(value))
        render_word(out, json_string_value(value));
    else if (!json_is_array(value) && !json_is_object(value))
        json_append(out, value);
    JSON_FOREACH(item, value) {
        buf_printf(out, "%s%*s- ", line_end, indent, "");
        render_yaml(out, item, indent + 2, line_end);
    }
    json_object_foreach(value, key, member) {
        buf_printf(out, "%s%*s", line_end, indent, "");
        render_word(out, key);
        buf_append_text(out, ": ");
        render_yaml(out, member, indent + 2, line_end);
    }
}
/* NOLINTEND(misc-no-recursion) */

static void json_and_yaml_renderings_load_alike(UNUSED void **state)
{
    static const char *const line_ends[] = { "\n", "\r\n", " # note\n\n" };
    static const size_t formats[] = { JSON_COMPACT, JSON_INDENT(2) | JSON_ENSURE_ASCII };
    uint64_t seed = 1;

    for (int round = 0; round < RANDOM_DOCUMENTS; round++) {
        AUTO(json_release) json_t *document = random_value(&seed, 0, true);
        AUTO(memory_release) char *json = json_dumps(document, PICK(&seed, formats));
        AUTO(buf_release) struct buf yaml = { 0 };
        AUTO(user_file_release) struct user_file from_json = { 0 };
        AUTO(user_file_release) struct user_file from_yaml = { 0 };
        AUTO(user_file_release) struct user_file cut_short = { 0 };
        struct error err;

        render_yaml(&yaml, document, 0, PICK(&seed, line_ends));
        assert_ok(parse(&from_json, json, &err));
        assert_ok(parse(&from_yaml, buf_text(&yaml), &err));
        if (!json_equal(from_json.body, document) || !json_equal(from_yaml.body, document))
            fail_msg("round %d misread %s", round, json);
        assert_fails(parse_bytes(&cut_short, "f.json", json,
                                 test_random(&seed, (uint32_t)strlen(json)), &err),
                     "f.json:");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_surrogate_pair_is_one_character),
        cmocka_unit_test(the_key_decides_the_type),
        cmocka_unit_test(a_config_keeps_its_numbers_digit_for_digit),
        cmocka_unit_test(what_could_be_misread_is_refused_with_its_line),
        cmocka_unit_test(size_and_depth_are_bounded_with_aliases_too),
        cmocka_unit_test(a_refusal_by_the_node_is_traced_to_its_line),
        cmocka_unit_test(json_and_yaml_renderings_load_alike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
