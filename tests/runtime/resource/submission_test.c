#include "runtime/resource/submission.h"

#include "tests/support/rig.h"

static void a_job_is_checked_against_the_parties_that_the_node_knows(UNUSED void **state)
{
    enum {
        HUB,
        LITE,
        PARTNER
    };
    static const struct {
        int node;
        const char *initiator, *submitter, *members, *message;
    } cases[] = {
        { PARTNER, "carol", NULL, "" },
        { PARTNER, "alice", NULL, "", "initiator must be this node's domain, carol" },
        { PARTNER, "carol", NULL, "'tasks': [{'parties': ['carol', 'dave']}]",
          "tasks[0]: parties[1]: domain_id: dave is not a peer" },
        { PARTNER, "carol", NULL, "'tasks': [{'parties': ['hub']}]", "hub is a master" },
        { PARTNER, "carol", NULL, "'job_id': 'old'", "job_id: job old exists already" },
        { LITE, "bob", NULL, "", "initiator must be this node's domain, alice" },
        { LITE, "alice", NULL, "'tasks': [{'parties': ['dave']}]", "that its master introduces" },
        { HUB, "hub", NULL, "" },
        { HUB, "alice", "alice", "" },
        { HUB, "bob", "alice", "", "initiator must be the lite's own domain" },
        { HUB, "hub", "alice", "", "initiator must be the lite's own domain" },
        { HUB, "carol", NULL, "", "initiator must be this master, hub, or one of its lites" },
        { HUB, "hub", NULL, "'tasks': [{'parties': ['hub']}]", "hub is a master" },
    };

    rig_add(RIG_MASTER, MODE_MASTER);
    rig_add("alice", MODE_LITE);
    memory_store_put_archived(&rig_add("carol", MODE_AUTONOMY)->store, KIND_JOB, "old", NULL,
                              json_object());
    rig_add("bob", MODE_LITE);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct rig_node *node = &rig.nodes[cases[i].node];
        struct round round = memory_store_round(&node->store, node->domain, NULL, 0);
        AUTO(json_release) json_t *request = rig_request(cases[i].initiator, cases[i].members);
        AUTO(json_release) json_t *job = NULL;
        struct error err;
        int result = submission_make(&round, request, SAMPLE_UID, cases[i].submitter, &job, &err);

        if (cases[i].message)
            assert_fails(result, cases[i].message);
        else
            assert_ok(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_checked_against_the_parties_that_the_node_knows),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}
