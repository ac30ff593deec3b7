#include "modules/agent/briefing.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/app_image.h"
#include "tests/support/test.h"

#define IMAGE \
    "{'entrypoint':['entry'],'command':['usual'],'env':{'PATH':'/app'},'working_dir':'/w'}"

struct request {
    const char *container, *image, *template, *input_config;
    bool is_serving;
};

static int brief(struct request request, json_t **out, struct error *err)
{
    static const struct workspace workspace = { "/home", "/home/outputs", "/dev/null" };
    AUTO(json_release)
    json_t *definition =
        test_json("{'name':'a','image':{'name':'%s'},'config_templates':{'conf':'%s'},"
                  "'deploy_templates':[{'name':'t','containers':[{'name':'c',%s}]}]}",
                  request.image ? "engine" : "host", request.template ? request.template : "-",
                  request.container);
    AUTO(json_release) json_t *parties = test_json("[{'domain_id':'alice','role':'r'}]");
    AUTO(json_release) json_t *image = request.image ? test_json("%s", request.image) : NULL;
    AUTO(json_release) json_t *ports = test_json("{'my-web':20000}");
    AUTO(json_release) json_t *variables = test_json("{'SOTTO_JOB':'j'}");
    AUTO(json_release) json_t *config = test_json("{'db':'stored','COLOUR':'stored'}");
    AUTO(json_release) json_t *app = NULL;

    if (app_image_parse(definition, &app, err) < 0)
        return -1;

    const json_t *template = app_image_template(app, "r");
    struct cluster cluster = { "t1", request.is_serving, parties, app, json_array_get(parties, 0) };
    struct briefing_spec spec = { &cluster,
                                  template,
                                  image,
                                  ports,
                                  &workspace,
                                  .input_config = request.input_config,
                                  .variables = variables,
                                  .config_values = config };
    json_release(out);
    return briefing_new(&spec, json_array_get(json_object_get(template, "containers"), 0), out,
                        err);
}

static const char *variable(const json_t *briefing, const char *name)
{
    return json_get_text_or(json_object_get(briefing, "variables"), name, "(unset)");
}

static void the_environment_is_clean_and_ours_wins(UNUSED void **state)
{
    AUTO(json_release) json_t *briefing = NULL;
    struct request request = { "'command':['env'],'env':[{'name':'LANG','value':'C'},"
                               "{'name':'SOTTO_JOB','value':'forged'}]",
                               .input_config = "config" };
    struct error err;

    setenv("SOTTO_JOIN", "SECRET", 1);
    assert_ok(brief(request, &briefing, &err));
    assert_string_equal(variable(briefing, "LANG"), "C");
    assert_string_equal(variable(briefing, "SOTTO_JOB"), "j");
    assert_string_equal(variable(briefing, "TASK_ID"), "t1");
    assert_string_equal(variable(briefing, "KUSCIA_PORT_MY_WEB_NUMBER"), "20000");
    assert_string_equal(variable(briefing, "SOTTO_JOIN"), "(unset)");
    assert_string_equal(variable(briefing, "TASK_INPUT_CONFIG"), "(unset)");
    assert_string_equal(variable(briefing, "db"), "(unset)");

    request.is_serving = true;
    assert_ok(brief(request, &briefing, &err));
    assert_string_equal(variable(briefing, "SERVING_ID"), "t1");
    assert_string_equal(variable(briefing, "INPUT_CONFIG"), "config");
    assert_contains(variable(briefing, "CLUSTER_DEFINE"), "\"selfPartyIdx\":0");
}

static void words_come_from_the_app_and_then_from_the_image(UNUSED void **state)
{
    static const struct {
        const char *container, *image, *words;
    } cases[] = {
        { "'command':['echo','$HOME'],'args':['','*','$$','$(date)','$(']", NULL,
          "echo, $HOME, , *, $$, $(date), $(" },
        { "'command':['$(A)','$$(A)','$($(TASK_ID))'],'env':[{'name':'A','value':'$(HOME)/a'}]",
          NULL, "/home/a, $(A), $(t1)" },
        { "'args':[]", IMAGE, "entry, usual" },
        { "'args':['$(PATH)']", IMAGE, "entry, /app" },
        { "'command':['own']", IMAGE, "own" },
    };
    AUTO(json_release) json_t *briefing = NULL;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_release) struct buf words = { 0 };

        assert_ok(brief((struct request){ cases[i].container, cases[i].image }, &briefing, &err));
        json_append_joined(&words, json_object_get(briefing, "words"));
        assert_string_equal(buf_text(&words), cases[i].words);
        assert_string_equal(json_get_text(briefing, "folder"), cases[i].image ? "/w" : "/home");
    }
    assert_fails(brief((struct request){ "'args':[]", "{}" }, &briefing, &err), "gives a command");
}

static void variables_that_double_each_other_meet_a_limit(UNUSED void **state)
{
    AUTO(buf_release) struct buf container = { 0 };
    AUTO(json_release) json_t *briefing = NULL;
    struct error err;

    buf_append_text(&container, "'command':['true'],'env':[{'name':'V0','value':'x'}");
    for (int i = 0; i < 64; i++)
        buf_printf(&container, ",{'name':'V%d','value':'$(V%d)$(V%d)'}", i + 1, i, i);
    buf_append_text(&container, "]");
    assert_fails(brief((struct request){ buf_text(&container) }, &briefing, &err),
                 "container c: its command and variables come to more than");
}

static void a_template_sees_the_contract_then_the_environment_then_the_store(UNUSED void **state)
{
    AUTO(json_release) json_t *briefing = NULL;
    struct request request = {
        "'command':['true'],'config_volume_mounts':[{'mount_path':'/c','sub_path':'conf'}],"
        "'ports':[{'name':'my-web'}],'env':[{'name':'colour','value':'red'},"
        "{'name':'task_id','value':'forged'},{'name':'TASK_INPUT_CONFIG','value':'forged'}]",
        .template = "{{.TASK_ID}} {{.TASK_INPUT_CONFIG}} {{.COLOUR}} {{.db}} "
                    "{{{.ALLOCATED_PORTS.ports[0].port}}}",
        .input_config = "{{.db}}",
    };
    struct error err;

    assert_ok(brief(request, &briefing, &err));
    assert_string_equal(json_get_text(json_object_get(briefing, "files"), "/c"),
                        "t1 {{.db}} red stored 20000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_is_clean_and_ours_wins),
        cmocka_unit_test(words_come_from_the_app_and_then_from_the_image),
        cmocka_unit_test(variables_that_double_each_other_meet_a_limit),
        cmocka_unit_test(a_template_sees_the_contract_then_the_environment_then_the_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
