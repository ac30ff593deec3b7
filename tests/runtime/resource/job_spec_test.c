#include "runtime/resource/job_spec.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/app.h"
#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

/* A change to a valid request, and what is then said of it. */
struct fault {
    const char *path, *value, *message;
};

/* The first task is psi; the second, of an app that has no rules here, depends on it. */
static json_t *valid_request(void)
{
    return sample_request("job", "bob",
                          json_pack("[oo]", sample_psi_task("one", "bob", "alice"),
                                    test_json("{'alias': 'two', 'app_image': 'other',"
                                              " 'dependencies': ['one'],"
                                              " 'parties': [{'domain_id': 'carol'}]}")));
}

static void assert_each_is_refused(const char *prefix, const struct fault *faults, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO(json_release) json_t *request = valid_request();
        AUTO(memory_release) char *path = xasprintf("%s%s", prefix, faults[i].path);
        json_t *spec = NULL;
        struct error err = { 0 };

        sample_edit(request, path, faults[i].value);
        if (job_spec_parse(request, &spec, &err) == 0)
            fail_msg("%s may be %s", path, faults[i].value);
        assert_contains(err.message, faults[i].message);
        assert_int_equal(err.code, ERROR_INVALID);
        assert_null(spec);
    }
}

static void the_stored_form_has_its_defaults_and_parses_to_itself(UNUSED void **state)
{
    AUTO(json_release) json_t *request = valid_request();
    AUTO(json_release) json_t *spec = NULL;
    AUTO(json_release) json_t *again = NULL;
    struct error err;

    assert_ok(job_spec_parse(request, &spec, &err));
    assert_int_equal(json_get_int(spec, "max_parallelism"), 1);
    assert_json(job_spec_task(spec, "two"),
                "{'alias': 'two', 'app_image': 'other', 'dependencies': ['one'], 'priority': 0,"
                " 'parties': [{'domain_id': 'carol', 'inputs': [], 'outputs': []}],"
                " 'task_input_config': ''}");
    assert_ok(job_spec_parse(spec, &again, &err));
    assert_true(json_equal(spec, again));

    AUTO(json_release) json_t *parties = job_spec_parties(spec);
    assert_json(parties, "['alice', 'bob', 'carol']");
}

static void an_error_names_its_place(UNUSED void **state)
{
    static const struct fault faults[] = {
        { "job_id", NULL, "job_id" },
        { "job_id", "'a/b'", "job_id" },
        { "initiator", "7", "initiator" },
        { "task", "[]", "unknown field \"task\"; did you mean \"tasks\"?" },
        { "max_parallelism", "-1", "max_parallelism must be a whole number from 0 to 128" },
        { "max_parallelism", "'2'", "max_parallelism must be a whole number" },
        { "tasks", "[]", "tasks must not be empty" },
        { "tasks", "{}", "tasks must be a list" },
        { "tasks/1", "5", "tasks[1]: must be an object" },
        { "tasks/1/alias", "'one'", "tasks[1]: alias \"one\" appears twice" },
        { "tasks/1/priority", "2147483648", "tasks[1]: priority must be a whole number" },
        { "tasks/1/priority", "1.5", "tasks[1]: priority must be a whole number" },
        { "tasks/1/task_input_config", "[]", "tasks[1]: task_input_config must be text or an" },
        { "tasks/1/dependencies/0", "'six'", "tasks[1]: dependency \"six\" is no task's alias" },
        { "tasks/1/dependencies/0", "'two'", "tasks[1]: dependency \"two\" leads to a cycle" },
        { "tasks/0/dependencies", "['two']", "tasks[0]: dependency \"two\" leads to a cycle" },
        { "tasks/1/parties", NULL, "tasks[1]: parties must not be empty" },
        { "tasks/1/parties/1", "{}", "tasks[1]: parties[1]: domain is missing" },
        { "tasks/1/parties/1", "{'domain_id': 'master'}", "tasks[1]: parties[1]: " },
        { "tasks/1/parties/1", "{'domain_id': 'carol'}",
          "parties[1]: domain_id \"carol\" appears" },
        { "tasks/0/parties/1/inputs/0/table", "'../x'", "tasks[0]: parties[1]: inputs[0]: table" },
        { "tasks/0/parties/1/inputs/0/columns/1", "''", "inputs[0]: columns[1]: must be text" },
        { "tasks/0/parties/0/outputs/0/path", "'/x'", "outputs[0]: unknown field \"path\"" },
    };

    assert_each_is_refused("", faults, ARRAY_SIZE(faults));
}

static void a_psi_task_may_use_no_more_than_it_declares(UNUSED void **state)
{
    static const struct fault faults[] = {
        { "parties/1", NULL, "tasks[0]: psi needs two parties" },
        { "parties/2", "{'domain_id': 'carol'}", "psi needs two parties" },
        { "parties/0/domain_id", "'carol'", "psi needs two parties" },
        { "parties/1/inputs", "[]", "alice must have exactly one input" },
        { "parties/1/inputs/1", "{'table': 'more'}", "alice must have exactly one input" },
        { "parties/1/outputs", "[{'table': 'x'}]", "alice must have no output" },
        { "parties/0/outputs", NULL, "bob must have exactly one output" },
        { "parties/0/inputs/0/columns", "['id']", "the input of bob must leave out columns" },
        { "task_input_config/keys/alice", "['age']",
          "must list its key \"age\" among its columns" },
        { "task_input_config", NULL, "tasks[0]: task_input_config: JSON" },
        { "task_input_config/reveal", "'both'", "reveal must be \"self\"" },
        { "task_input_config/protocol", "1", "protocol must be \"ecdh\"" },
        { "task_input_config/key", "1", "did you mean \"keys\"?" },
        { "task_input_config/keys", "[]", "keys.bob must be a list of 1 to 16" },
        { "task_input_config/keys/alice", "[1]", "keys.alice must be a list of 1 to 16" },
        { "task_input_config/keys/carol", "['id']", "keys names a domain that is not a party" },
        { "task_input_config/keys/bob", "['id', 'name']", "the same number of columns" },
    };

    assert_each_is_refused("tasks/0/", faults, ARRAY_SIZE(faults));
}

static void in_psi_the_initiator_receives_and_its_partner_dials(UNUSED void **state)
{
    AUTO(json_release) json_t *request = valid_request();
    AUTO(json_release) json_t *spec = NULL;
    AUTO(app_run_release) struct app_run own = { 0 };
    AUTO(app_run_release) struct app_run partner = { 0 };
    struct error err;

    sample_edit(request, "tasks/0/task_input_config/keys/bob", "['name']");
    assert_ok(job_spec_parse(request, &spec, &err));

    json_t *task = job_spec_task(spec, "one");
    assert_ok(psi_app.plan(task, "bob", "bob", &own, &err));
    assert_json(own.order, "{'receiver': true, 'key': ['name'], 'table': 'people'}");
    assert_true(text_equal(own.output, "one-out") && text_equal(own.partner, "alice"));
    assert_ok(psi_app.plan(task, "bob", "alice", &partner, &err));
    assert_json(partner.order, "{'receiver': false, 'key': ['id'], 'table': 'people'}");
    assert_true(!partner.output && partner.dials && !own.dials);
    assert_fails(psi_app.plan(task, "bob", "carol", &own, &err), "psi needs two parties");
}

static json_t *wide_request(int tasks, int domains, int config_bytes)
{
    AUTO(memory_release) char *config = xasprintf("%*s", config_bytes, "");
    json_t *list = json_array();

    for (int i = 0; i < tasks; i++) {
        json_t *task =
            test_json("{'alias': 't%d', 'app_image': 'x', 'parties': [{'domain_id': 'd%d'}]}", i,
                      i % domains);

        json_set_text(task, "task_input_config", config);
        json_array_append_new(list, task);
    }
    return sample_request("job", "d0", list);
}

static void a_job_may_reach_each_limit_and_not_pass_it(UNUSED void **state)
{
    static const struct {
        int tasks, domains, config_bytes;
        const char *message;
    } cases[] = {
        { JOB_MAX_TASKS, JOB_MAX_PARTIES, 0, NULL },
        { JOB_MAX_TASKS + 1, 1, 0, "tasks has more than 128 entries" },
        { JOB_MAX_TASKS, JOB_MAX_PARTIES + 1, 0, "the job has more than 32 parties" },
        { 1, 1, JOB_SPEC_MAX_BYTES - 1000, NULL },
        { 2, 1, JOB_SPEC_MAX_BYTES / 2, "the job is larger than" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release)
        json_t *request = wide_request(cases[i].tasks, cases[i].domains, cases[i].config_bytes);
        AUTO(json_release) json_t *spec = NULL;
        struct error err;

        if (cases[i].message) {
            assert_fails(job_spec_parse(request, &spec, &err), cases[i].message);
            assert_int_equal(err.code, ERROR_LIMIT);
        } else {
            assert_ok(job_spec_parse(request, &spec, &err));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stored_form_has_its_defaults_and_parses_to_itself),
        cmocka_unit_test(an_error_names_its_place),
        cmocka_unit_test(a_psi_task_may_use_no_more_than_it_declares),
        cmocka_unit_test(in_psi_the_initiator_receives_and_its_partner_dials),
        cmocka_unit_test(a_job_may_reach_each_limit_and_not_pass_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
