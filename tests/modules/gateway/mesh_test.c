#include "modules/gateway/mesh.h"

#include "runtime/base/text.h"
#include "tests/support/test.h"

#define NOW_MS 5000

static const struct seeker ourselves = { "alice", NULL }, bob = { "bob", "key-of-bob" };

static struct world {
    struct config config;
    struct node node;
    struct meshes meshes;
    struct member members[3];
    struct mesh *mesh;
    int needs_changed;
} world;

static void count(void *arg)
{
    ++*(int *)arg;
}

static void on_need(void *arg, UNUSED const char *peer)
{
    count(arg);
}

static void join(struct member *member, const char *name)
{
    static const struct member_port ports[] = { { "web", 20000, PORT_CLUSTER, false },
                                                { "inner", 20001, PORT_DOMAIN, false },
                                                { "own", 20002, PORT_LOCAL, false } };
    AUTO(json_release)
    json_t *mesh = test_json(
        "{'name': '%s', 'parties': {'alice': '', 'bob': 'key-of-bob', 'dave': ''}}", name);

    member_init(
        member, &world.meshes,
        &(struct member_spec){
            .mesh = mesh, .ports = ports, .port_count = ARRAY_SIZE(ports), .is_ready = true });
}

static int set_up(UNUSED void **state)
{
    world = (struct world){
        .config = { .domain = "alice" },
        .node = { .loop = test_loop(), .config = &world.config },
        .meshes = { .node = &world.node, .on_need = on_need, .arg = &world.needs_changed },
    };
    for (size_t i = 0; i < ARRAY_SIZE(world.members); i++)
        join(&world.members[i], "first");
    world.mesh = world.members[0].mesh;
    return 0;
}

static int tear_down(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(world.members); i++)
        member_release(&world.members[i]);
    assert_int_equal(world.meshes.by_digest.count, 0);
    assert_int_equal(tally_get(&world.meshes.needs, "bob"), 0);
    meshes_release(&world.meshes);
    loop_free(world.node.loop);
    return 0;
}

/* The member's place in the world. */
static int choose(const char *service, const struct seeker *seeker, struct error *err)
{
    struct member_service *chosen;

    if (mesh_choose(world.mesh, service, seeker, NOW_MS, &chosen, err) < 0)
        return -1;
    assert_string_equal(chosen->name, service);
    return (int)(chosen->member - world.members);
}

static void assert_turns(const char *expected)
{
    char turns[16] = { 0 };
    struct error err;

    for (size_t i = 0; expected[i]; i++)
        turns[i] = (char)('0' + choose("web", &bob, &err));
    assert_string_equal(turns, expected);
}

static void the_least_loaded_members_take_turns(UNUSED void **state)
{
    assert_turns("210210");
    world.members[1].load = 1;
    assert_turns("2020");
}

static void a_member_that_failed_is_the_last_resort_for_a_while(UNUSED void **state)
{
    world.members[0].load = 9;
    world.members[1].services[0].shunned_until_ms = NOW_MS + 1;
    world.members[2].services[0].shunned_until_ms = NOW_MS + 2;
    assert_turns("00");
    member_set_ready(&world.members[0], false);
    assert_turns("11");
    world.members[1].services[0].shunned_until_ms = NOW_MS;
    world.members[2].services[0].shunned_until_ms = NOW_MS - 1;
    assert_turns("2121");
}

static void only_a_ready_member_is_chosen_and_its_coming_wakes_who_waits(UNUSED void **state)
{
    struct mesh_wait wait = { 0 };
    struct timer timer;
    struct error err;
    int woken = 0;

    member_set_ready(&world.members[0], false);
    member_drain(&world.members[1], NULL);
    member_withdraw(&world.members[2]);
    timer_init(&timer, world.node.loop, count, &woken);
    mesh_wait_start(&wait, world.mesh, &timer);
    member_set_ready(&world.members[1], true);
    assert_fails(choose("web", &bob, &err), "no replica of web is ready");
    assert_false(timer_is_running(&timer));

    member_set_ready(&world.members[0], true);
    run_until(world.node.loop, woken == 1);
    assert_turns("00");
}

static void a_drain_ends_with_the_last_request(UNUSED void **state)
{
    struct answer busy = { 0 }, idle = { 0 };

    world.members[0].load = 2;
    member_drain(&world.members[0], answer_expect(&busy, world.node.loop));
    member_unload(&world.members[0]);
    member_drain(&world.members[1], answer_expect(&idle, world.node.loop));
    run_until(world.node.loop, idle.came);
    assert_false(busy.came);
    member_unload(&world.members[0]);
    run_until(world.node.loop, busy.came);
}

static void only_cluster_ports_are_for_partners(UNUSED void **state)
{
    struct error err;

    assert_ok(choose("inner", &ourselves, &err));
    assert_fails(choose("inner", &bob, &err), "inner is not a Cluster port");
    assert_fails(choose("inner", &(struct seeker){ "bob", NULL }, &err), "not a Cluster port");
    assert_fails(choose("own", &ourselves, &err), "no replica has the service own");
    assert_fails(choose("own", &bob, &err), "no replica has the service own");
}

static void a_stranger_hears_the_same_as_of_a_mesh_that_does_not_exist(UNUSED void **state)
{
    static const struct seeker strangers[] = { { "carol", "key-of-carol" },
                                               { "carol", "key-of-bob" },
                                               { "bob", "another-key" },
                                               { "dave", "key-of-dave" } };
    static const char *const services[] = { "web", "inner", "own" };
    struct mesh *unknown = mesh_hold(&world.meshes, "00");

    for (size_t i = 0; i < ARRAY_SIZE(strangers) * ARRAY_SIZE(services); i++) {
        const struct seeker *stranger = &strangers[i / ARRAY_SIZE(services)];
        const char *service = services[i % ARRAY_SIZE(services)];
        struct member_service *chosen;
        struct error err, usual;

        assert_int_equal(mesh_choose(unknown, service, stranger, NOW_MS, &chosen, &usual), -1);
        assert_int_equal(choose(service, stranger, &err), -1);
        assert_int_equal(err.code, usual.code);
        assert_string_equal(err.message, usual.message);
    }
    mesh_drop(unknown);
}

static void another_mesh_shares_links_and_no_members(UNUSED void **state)
{
    struct member other;

    join(&other, "second");
    assert_turns("2102");
    member_release(&other);
    assert_int_equal(world.needs_changed, 2);
    assert_int_equal(tally_get(&world.meshes.needs, "bob"), ARRAY_SIZE(world.members));
    assert_int_equal(tally_get(&world.meshes.needs, "alice"), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_least_loaded_members_take_turns),
        TEST(a_member_that_failed_is_the_last_resort_for_a_while),
        TEST(only_a_ready_member_is_chosen_and_its_coming_wakes_who_waits),
        TEST(a_drain_ends_with_the_last_request),
        TEST(only_cluster_ports_are_for_partners),
        TEST(a_stranger_hears_the_same_as_of_a_mesh_that_does_not_exist),
        TEST(another_mesh_shares_links_and_no_members),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
