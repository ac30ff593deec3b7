#include "runtime/serving/spec.h"

#include "runtime/resource/app_image.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

static json_t *sample(void)
{
    return test_json(
        "{'serving_id': 'score', 'initiator': 'alice', 'serving_input_config': {'a': 1}, 'parties':"
        " [{'domain_id': 'alice', 'app_image': 'model', 'replicas': 2, 'service_name_prefix': "
        "'front',"
        "   'update_strategy': {'max_surge': 1}, 'resources': [{'max_memory': '1Gi'}]},"
        "  {'domain_id': 'bob', 'role': 'host', 'app_image': 'model'}]}");
}

static json_t *parsed_sample(void)
{
    AUTO(json_release) json_t *request = sample();
    json_t *spec = NULL;
    struct error err;

    assert_ok(serving_spec_parse(request, &spec, &err));
    return spec;
}

static void a_spec_parses_to_itself(UNUSED void **state)
{
    AUTO(json_release) json_t *spec = parsed_sample();
    AUTO(json_release) json_t *again = NULL;
    struct error err;

    assert_ok(serving_spec_parse(spec, &again, &err));
    assert_true(json_equal(spec, again));
    assert_string_equal(json_get_text(spec, "serving_input_config"), "{\"a\":1}");
}

static void a_fault_is_named_with_its_place(UNUSED void **state)
{
    static const struct {
        const char *path, *value, *message;
    } cases[] = {
        { "serving_id", "'a_b'", "serving_id is part of host names" },
        { "initiator", "'carol'", "initiator carol must be one of the parties" },
        { "parties", "[]", "parties" },
        { "party", "[]", "unknown field \"party\"" },
        { "serving_input_config", "[1]", "serving_input_config must be text or an object" },
        { "parties/1/app_image", NULL, "parties[1]: app_image" },
        { "parties/1/app_image", "'psi'", "parties[1]: app_image is built in" },
        { "parties/1/replicas", "129", "parties[1]: replicas" },
        { "parties/1/replicas", "-1", "parties[1]: replicas" },
        { "parties/1/service_name_prefix", "'1st'", "parties[1]: service_name_prefix must be" },
        { "parties/2", "{'domain_id': 'alice', 'app_image': 'x'}",
          "appears twice with the same role" },
        { "parties/2",
          "{'domain_id': 'alice', 'role': 'r', 'app_image': 'x', 'service_name_prefix': 'front'}",
          "another role's too" },
        { "parties/0/update_strategy", "{'type': 'Blue'}", "update_strategy: type must be" },
        { "parties/0/update_strategy", "{'max_surge': '1.5'}", "max_surge must be a number or" },
        { "parties/0/update_strategy", "{'max_surge': '%'}", "max_surge must be a number or" },
        { "parties/0/update_strategy", "{'max_surge': -1}", "max_surge must be a number or" },
        { "parties/0/update_strategy", "{'max_unavailable': '101%'}", "more than 100%" },
        { "parties/0/update_strategy", "{'max_surge': 0, 'max_unavailable': '0%'}", "both be 0" },
        { "parties/0/resources/0/min_cpu", "'lots'", "resources[0]: min_cpu" },
        { "parties/0/resources/0/min_memory", "'2Gi'", "max_memory must be above 0, and at least" },
        { "parties/0/resources/0/max_cpu", "'0'", "max_cpu must be above 0" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *request = sample();
        json_t *spec = NULL;
        struct error err;

        sample_edit(request, cases[i].path, cases[i].value);
        assert_fails(serving_spec_parse(request, &spec, &err), cases[i].message);
    }
}

static int update(const char *members, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *spec = parsed_sample();
    AUTO(json_release) json_t *request = test_json("{'serving_id': 'score', %s}", members);

    return serving_spec_update(spec, request, out, err);
}

static void an_update_changes_only_what_it_gives(UNUSED void **state)
{
    AUTO(json_release) json_t *expected = parsed_sample();
    AUTO(json_release) json_t *changed = NULL;
    struct error err;

    assert_ok(update("'serving_input_config': '', 'parties': [{'domain_id': 'alice', 'replicas': 0,"
                     " 'app_image': '', 'resources': [], 'update_strategy': {}}]",
                     &changed, &err));
    sample_edit(expected, "parties/0/replicas", "0");
    assert_true(json_equal(changed, expected));

    assert_fails(update("'parties': [{'domain_id': 'bob'}]", &changed, &err), "has no party bob");
    assert_fails(update("'initiator': 'bob'", &changed, &err), "initiator cannot be changed");
    assert_fails(
        update("'parties': [{'domain_id': 'alice', 'service_name_prefix': 'x'}]", &changed, &err),
        "service_name_prefix cannot be changed");
}

static void bounds_are_rounded_as_kubernetes_rounds_them(UNUSED void **state)
{
    static const struct {
        const char *strategy;
        int64_t count, surge, unavailable;
    } cases[] = {
        { "", 1, 1, 0 },
        { "", 3, 1, 0 },
        { "", 10, 3, 2 },
        { "'max_surge': '0'", 2, 0, 1 },
        { "'max_surge': '9', 'max_unavailable': '9'", 2, 2, 2 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release)
        json_t *party = test_json("{'update_strategy': {%s}}", cases[i].strategy);
        struct strategy strategy = party_strategy(party, cases[i].count);

        assert_int_equal(strategy.max_surge, cases[i].surge);
        assert_int_equal(strategy.max_unavailable, cases[i].unavailable);
    }
}

static void a_resource_without_a_name_is_for_the_other_containers(UNUSED void **state)
{
    AUTO(json_release)
    json_t *request = test_json(
        "{'name': 'model', 'image': {'name': 'host'}, 'deploy_templates': [{'name': 't',"
        " 'containers': [{'name': 'a', 'command': ['x']}, {'name': 'b', 'command': ['x']}]}]}");
    AUTO(json_release)
    json_t *party =
        test_json("{'app_image': 'model', 'replicas': 3, 'resources': [{'min_cpu': '100m',"
                  " 'max_cpu': '1'}, {'container_name': 'b', 'max_cpu': '2'}]}");
    AUTO(json_release) json_t *app = NULL;
    AUTO(json_release) json_t *template = NULL;
    struct error err;

    assert_ok(app_image_parse(request, &app, &err));
    assert_ok(party_template(party, app, &template, &err));
    assert_int_equal(app_template_replicas(template), 3);
    assert_int_equal(app_template_cpu_milli(template), 2100);
    assert_int_equal(app_template_cpu_limit_milli(template), 3000);
    assert_int_equal(app_template_cpu_milli(app_image_template(app, NULL)), 0);

    sample_edit(party, "resources/1/container_name", "'c'");
    assert_fails(party_template(party, app, &template, &err),
                 "resources[1]: app model has no container c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spec_parses_to_itself),
        cmocka_unit_test(a_fault_is_named_with_its_place),
        cmocka_unit_test(an_update_changes_only_what_it_gives),
        cmocka_unit_test(bounds_are_rounded_as_kubernetes_rounds_them),
        cmocka_unit_test(a_resource_without_a_name_is_for_the_other_containers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
