#include "runtime/resource/cluster.h"

#include <ctype.h>

#include "runtime/resource/app_image.h"
#include "tests/support/test.h"

struct fixture {
    json_t *app, *parties;
    struct cluster cluster;
};

static void fixture_release(struct fixture *f)
{
    json_release(&f->app);
    json_release(&f->parties);
}

static struct fixture fixture_new(const char *parties, size_t own, int64_t index)
{
    AUTO(json_release)
    json_t *request = test_json(
        "{'name':'a','image':{'name':'host'},'deploy_templates':[{'name':'t','replicas':2,"
        "'containers':[{'name':'c','command':['true'],'ports':[{'name':'own'},"
        "{'name':'spu','scope':'Cluster'},{'name':'global','scope':'Domain'}]}]}]}");
    struct fixture f = { .parties = test_json("%s", parties) };
    struct error err;

    assert_ok(app_image_parse(request, &f.app, &err));
    f.cluster =
        (struct cluster){ "t1", false, f.parties, f.app, json_array_get(f.parties, own), index };
    return f;
}

/* Takes `value`. */
static void assert_json(json_t *value, const char *expected)
{
    AUTO(json_release) json_t *wanted = test_json("%s", expected);
    AUTO(buf_release) struct buf text = { 0 };

    json_append(&text, value);
    if (!json_equal(value, wanted))
        fail_msg("got %s", buf_text(&text));
    json_decref(value);
}

static void a_task_lists_every_replica_and_hides_a_partners_port(UNUSED void **state)
{
    AUTO(fixture_release)
    struct fixture f =
        fixture_new("[{'domain_id':'alice','role':'host','replicas':1},{'domain_id':'bob'}]", 1, 1);

    assert_json(cluster_define(&f.cluster),
                "{'parties':[{'name':'alice','role':'host','services':["
                "{'portName':'spu','endpoints':['t1-host-0-spu.alice.svc']},"
                "{'portName':'global','endpoints':['t1-host-0-global.alice.svc:0']}]},"
                "{'name':'bob','role':'','services':["
                "{'portName':'spu','endpoints':['t1-0-spu.bob.svc','t1-1-spu.bob.svc']},"
                "{'portName':'global','endpoints':['t1-0-global.bob.svc:20002',"
                "'t1-1-global.bob.svc:20002']}]}],'selfPartyIdx':1,'selfEndpointIdx':1}");
    assert_int_equal(cluster_address(&f.cluster), 0x0a580201);
    assert_true(cluster_has_siblings(&f.cluster));
    assert_json(cluster_names(&f.cluster), "{'t1-0':173539840,'t1-0-global.bob.svc':173539840,"
                                           "'t1-1':173539841,'t1-1-global.bob.svc':173539841}");
    f.cluster.own = json_array_get(f.parties, 0);
    assert_false(cluster_has_siblings(&f.cluster));
}

static void a_serving_has_one_endpoint_for_each_port(UNUSED void **state)
{
    AUTO(fixture_release)
    struct fixture f = fixture_new(
        "[{'domain_id':'alice','service_name_prefix':'score'},{'domain_id':'bob','role':'r'}]", 1,
        7);

    f.cluster.is_serving = true;
    assert_json(cluster_define(&f.cluster),
                "{'parties':[{'name':'alice','role':'','services':["
                "{'portName':'spu','endpoints':['score-spu.alice.svc']}]},"
                "{'name':'bob','role':'r','services':["
                "{'portName':'spu','endpoints':['t1-r-spu.bob.svc']},"
                "{'portName':'global','endpoints':['t1-r-global.bob.svc:20002']}]}],"
                "'selfPartyIdx':1,'selfEndpointIdx':0}");
}

static void names_are_shortened_as_partners_shorten_them(UNUSED void **state)
{
    static const struct {
        const char *id, *service;
    } cases[] = {
        { "7up", "svc-7up-0-spu" },
        { "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
          "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-0-spu" },
        { "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
          "svc-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-2bf39453e2e320aa-spu" },
        { "111111111111111111111111111111111111111111111111111111",
          "svc-11111111111111111111111111111111111111-e796938b0ca9ce57-spu" },
    };
    AUTO(fixture_release) struct fixture f = fixture_new("[{'domain_id':'alice'}]", 0, 0);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        f.cluster.id = cases[i].id;
        assert_string_equal(cluster_service(&f.cluster, f.cluster.own, 0, "spu").text,
                            cases[i].service);
    }
}

static void any_two_replicas_have_names_of_their_own(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f = fixture_new("[{'domain_id':'alice'}]", 0, 0);
    uint64_t seed = 1;

    for (int i = 0; i < 2000; i++) {
        char id[128] = "", port[16] = "";

        for (uint32_t left = 1 + test_random(&seed, sizeof id - 1); left > 0; left--)
            id[left - 1] = "ab01"[test_random(&seed, 4)];
        memset(port, 'p', 1 + test_random(&seed, sizeof port - 1));
        f.cluster.id = id;

        struct host_label first = cluster_service(&f.cluster, f.cluster.own, 10, port);
        assert_true(isalpha(first.text[0]));
        assert_string_equal(strrchr(first.text, '-') + 1, port);
        assert_string_not_equal(first.text,
                                cluster_service(&f.cluster, f.cluster.own, 11, port).text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_lists_every_replica_and_hides_a_partners_port),
        cmocka_unit_test(a_serving_has_one_endpoint_for_each_port),
        cmocka_unit_test(names_are_shortened_as_partners_shorten_them),
        cmocka_unit_test(any_two_replicas_have_names_of_their_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
