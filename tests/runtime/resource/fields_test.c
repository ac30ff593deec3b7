#include "runtime/resource/fields.h"

#include "tests/support/expect.h"
#include "tests/support/test.h"

static int parse(const char *members, json_t *to, struct error *err)
{
    AUTO(json_release) json_t *from = test_json("{%s}", members);

    if (field_name(from, to, "id", err) < 0 || field_optional_name(from, to, "role", err) < 0 ||
        field_int(from, to, "count", 1, 9, 0, err) < 0 || field_bool(from, to, "on", err) < 0)
        return -1;
    return field_array(from, to, "list", 0, 2, field_text_item, err);
}

static void what_is_left_out_gets_its_default(UNUSED void **state)
{
    AUTO(json_release) json_t *to = json_object();
    struct error err;

    assert_ok(parse("'id':'a','role':'','count':null", to, &err));
    assert_json(to, "{'id':'a','count':0,'on':false,'list':[]}");
    assert_ok(parse("'id':'a','role':'b','count':9,'on':true,'list':['c']", to, &err));
    assert_json(to, "{'id':'a','role':'b','count':9,'on':true,'list':['c']}");
}

static void a_message_starts_with_the_place(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "id is missing" },
        { "'id':7", "id must be text; put it in quotes" },
        { "'id':'a','role':[]", "role must be text" },
        { "'id':'a','role':'A'", "role \"A\" must be" },
        { "'id':'a','count':0", "count must be a whole number from 1 to 9" },
        { "'id':'a','count':1.5", "count must be a whole number" },
        { "'id':'a','on':'yes'", "on must be true or false" },
        { "'id':'a','list':'b'", "list must be a list" },
        { "'id':'a','list':['b','']", "list[1]: must be text" },
        { "'id':'a','list':['b','c','d']", "list has more than 2 entries" },
    };
    AUTO(json_release) json_t *to = json_object();
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_fails(parse(cases[i][0], to, &err), cases[i][1]);
        assert_ptr_equal(strstr(err.message, cases[i][1]), err.message);
    }
}

static void resources_are_stored_as_normalised_text(UNUSED void **state)
{
    static const struct {
        const char *given, *stored;
        int64_t cpu_milli, memory_bytes;
    } cases[] = {
        { "{'cpu':null,'memory':''}", "{}", -1, -1 },
        { "{'cpu':0.1,'memory':1048576}", "{'cpu':'100m','memory':'1Mi'}", 100, 1 << 20 },
        { "{'cpu':'0.0'}", "{'cpu':'0'}", 0, -1 },
        { "{'memory':'0.5k'}", "{'memory':'500'}", -1, 500 },
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *from = test_json("%s", cases[i].given);
        AUTO(json_release) json_t *to = json_object();

        assert_ok(field_resources(from, to, &err));
        assert_json(to, cases[i].stored);
        assert_int_equal(resources_cpu_milli(to), cases[i].cpu_milli);
        assert_int_equal(resources_memory_bytes(to), cases[i].memory_bytes);
    }
}

static void bad_resources_are_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "[]", "must be an object" },
        { "{'cpus':1}", "did you mean \"cpu\"?" },
        { "{'cpu':true}", "cpu must be text or a number" },
        { "{'cpu':-1}", "cpu \"-1\" is negative" },
        { "{'memory':1e300}", "memory \"1e+300\" is above 256Ti" },
    };
    AUTO(json_release) json_t *to = json_object();
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *from = test_json("%s", cases[i][0]);

        assert_fails(field_resources(from, to, &err), cases[i][1]);
    }
}

static void only_a_name_that_is_given_twice_is_a_repeat(UNUSED void **state)
{
    AUTO(json_release) json_t *object = test_json("{'l':[{'a':'x'},{},{'a':'x','b':'y'}]}");
    struct error err;

    assert_ok(field_check_unique(object, "l", "b", &err));
    assert_fails(field_check_unique(object, "l", "a", &err), "l[2]: a \"x\" appears twice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_left_out_gets_its_default),
        cmocka_unit_test(a_message_starts_with_the_place),
        cmocka_unit_test(resources_are_stored_as_normalised_text),
        cmocka_unit_test(bad_resources_are_refused),
        cmocka_unit_test(only_a_name_that_is_given_twice_is_a_repeat),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
