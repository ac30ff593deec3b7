#include "runtime/resource/app_image.h"

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"

#define APP(templates) "{'name':'a','image':{'name':'host'},'deploy_templates':[" templates "]}"
#define TEMPLATE(members) "{'containers':[{'name':'c','command':['true']}]," members "}"
#define CONTAINER(members) APP("{'name':'t','containers':[{'name':'c'," members "}]}")

static json_t *parse(const char *text)
{
    AUTO(json_release) json_t *request = test_json("%s", text);
    json_t *body = NULL;
    struct error err;

    assert_ok(app_image_parse(request, &body, &err));
    return body;
}

static void the_definition_is_normalised_and_parses_to_itself(UNUSED void **state)
{
    AUTO(json_release)
    json_t *body = parse(CONTAINER("'command':['sh',''],'env':[{'name':'A'}],'ports':[],"
                                   "'image_pull_policy':'Always','startup_probe':null,"
                                   "'resources':{'limits':{'cpu':0.5}}"));
    AUTO(json_release) json_t *again = NULL;
    json_t *definition = json_object_get(body, "definition");
    struct error err;

    assert_json(definition, APP("{'name':'t','replicas':1,'containers':[{'name':'c',"
                                "'command':['sh',''],'args':[],'env':[{'name':'A','value':''}],"
                                "'resources':{'requests':{},'limits':{'cpu':'500m'}}}]}"));
    assert_ok(app_image_parse(definition, &again, &err));
    assert_true(json_equal(body, again));
}

static void the_digest_follows_the_meaning(UNUSED void **state)
{
    AUTO(json_release) json_t *plain = parse(APP(TEMPLATE("'name':'t'")));
    AUTO(json_release)
    json_t *same = parse(APP(TEMPLATE("'replicas':0,'restart_policy':'Never','name':'t'")));
    AUTO(json_release) json_t *other = parse(APP(TEMPLATE("'name':'t','replicas':2")));

    assert_true(hex_is_valid(json_get_text(plain, "digest"), 32));
    assert_string_equal(json_get_text(plain, "digest"), json_get_text(same, "digest"));
    assert_string_not_equal(json_get_text(plain, "digest"), json_get_text(other, "digest"));
}

static void a_mistake_is_named_with_its_place(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "[]", "must be an object" },
        { "{'name':'a'}", "image: name must be \"host\"" },
        { "{'name':'a','image':{'name':'python'}}", "runs only the host image" },
        { "{'config_templates':{'a':'b'}}", "config_templates is not supported by this release" },
        { "{'name':'psi','image':{'name':'host'},'deploy_templates':[" TEMPLATE("'name':'t'") "]}",
          "name \"psi\" belongs to a built-in app" },
        { APP(""), "deploy_templates must not be empty" },
        { APP(TEMPLATE("'name':'t','replicas':257")), "deploy_templates[0]: replicas must be" },
        { APP(TEMPLATE("'name':'t','restart_policy':'Always'")), "restart_policy must be Never" },
        { APP(TEMPLATE("'name':'t','role':'a,b!'")), "role \"b!\" must be" },
        { APP("{'name':'t','containers':[{},{}]}"), "containers has more than 1 entry" },
        { CONTAINER("'args':['a']"), "containers[0]: command must not be empty" },
        { CONTAINER("'command':['']"), "command[0]: must name a program" },
        { CONTAINER("'command':['sleep',1]"), "command[1]: must be text; put it in quotes" },
        { CONTAINER("'comand':['a']"), "did you mean \"command\"?" },
        { CONTAINER("'ports':[{}]"), "ports is not supported" },
        { CONTAINER("'command':['a'],'working_dir':'b'"), "working_dir must be an absolute path" },
        { CONTAINER("'command':['a'],'env':[{'name':'A','value':true}]"), "put it in quotes" },
        { CONTAINER("'command':['a'],'env':[{'name':'A=1'}]"), "env[0]: name must be given" },
        { CONTAINER("'command':['a'],'env':[{'name':'A'},{'name':'A'}]"), "appears twice" },
        { CONTAINER("'command':['a'],'resources':{'limits':{'memory':'1GB'}}"),
          "containers[0]: resources: limits: memory \"1GB\"" },
    };
    json_t *body;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *request = test_json("%s", cases[i][0]);

        assert_fails(app_image_parse(request, &body, &err), cases[i][1]);
    }
}

static void a_huge_app_is_refused(UNUSED void **state)
{
    AUTO(json_release) json_t *request = test_json(CONTAINER("'command':['a']"));
    AUTO(memory_release) char *tag = xasprintf("%*s", APP_MAX_BYTES, "");
    json_t *body;
    struct error err;

    json_set_text(json_object_get(request, "image"), "tag", tag);
    assert_fails(app_image_parse(request, &body, &err), "larger than 65536 bytes");
}

static const char *choose(const json_t *body, const char *role)
{
    return json_get_text_or(app_image_template(body, role), "name", "none");
}

static void a_role_chooses_its_template(UNUSED void **state)
{
    AUTO(json_release)
    json_t *strict = parse(APP(TEMPLATE("'name':'1','role':'client, server'") "," TEMPLATE(
        "'name':'2','role':'server,judge'")));
    AUTO(json_release)
    json_t *open = parse(APP(TEMPLATE("'name':'1'") "," TEMPLATE(
        "'name':'2','role':''") "," TEMPLATE("'name':'3','role':'server'")));

    assert_string_equal(choose(strict, "server"), "1");
    assert_string_equal(choose(strict, "judge"), "2");
    assert_string_equal(choose(strict, NULL), "1");
    assert_string_equal(choose(strict, ""), "1");
    assert_string_equal(choose(strict, "serve"), "none");
    assert_string_equal(choose(open, "server"), "3");
    assert_string_equal(choose(open, "judge"), "2");
    assert_string_equal(choose(open, NULL), "2");
}

static void a_replica_needs_its_request_else_its_limit(UNUSED void **state)
{
    AUTO(json_release) json_t *bare = parse(APP(TEMPLATE("'name':'t','replicas':3")));
    AUTO(json_release)
    json_t *sized = parse(CONTAINER("'command':['a'],'resources':{'requests':{'cpu':1},"
                                    "'limits':{'cpu':2,'memory':'1Ki'}}"));

    assert_int_equal(app_template_replicas(app_image_template(bare, NULL)), 3);
    assert_int_equal(app_template_cpu_milli(app_image_template(bare, NULL)), 0);
    assert_int_equal(app_template_cpu_milli(app_image_template(sized, NULL)), 1000);
    assert_int_equal(app_template_memory_bytes(app_image_template(sized, NULL)), 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_definition_is_normalised_and_parses_to_itself),
        cmocka_unit_test(the_digest_follows_the_meaning),
        cmocka_unit_test(a_mistake_is_named_with_its_place),
        cmocka_unit_test(a_huge_app_is_refused),
        cmocka_unit_test(a_role_chooses_its_template),
        cmocka_unit_test(a_replica_needs_its_request_else_its_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
