#include "modules/gateway/errand.h"

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/http/leg_driver.h"
#include "tests/support/test.h"

#define KIB 1024

static void set_true(void *flag)
{
    *(bool *)flag = true;
}

/* It waits, since the mesh has no member. */
static void upload(struct meshes *meshes, const char *digest, size_t length, bool *is_cut)
{
    static const struct leg_driver driver = { .drop = set_true };
    static const uint8_t body[512 * KIB];
    struct http_head *request = NEW(struct http_head);
    struct leg *leg = leg_new(meshes->node->loop, request);
    struct mesh *mesh = mesh_hold(meshes, digest);

    text_copy(request->authority, sizeof request->authority, "t-0-web.alice.svc");
    errand_start(&(struct caller){ .mesh = mesh, .domain = "alice" }, leg);
    leg_got_data(leg, body, length);
    leg_got_end(leg, &(struct http_fields){ 0 });
    leg_attach(leg, &driver, is_cut);
    mesh_drop(mesh);
}

static void past_the_limit_the_mesh_that_has_most_loses_its_largest(UNUSED void **state)
{
    static const struct {
        const char *mesh;
        size_t length;
        bool is_cut;
    } cases[] = { { "modest", 400 * KIB, false },
                  { "greedy", 200 * KIB, false },
                  { "greedy", 300 * KIB, true },
                  { "greedy", 200 * KIB, false },
                  { "modest", 1 * KIB, false } };
    struct config config = { .domain = "alice", .service_wait_s = 3600 };
    struct node node = { .loop = test_loop(), .config = &config };
    struct meshes meshes = { .node = &node, .buffered_max_bytes = 1000 * KIB };
    bool is_cut[ARRAY_SIZE(cases)] = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        upload(&meshes, cases[i].mesh, cases[i].length, &is_cut[i]);
    run_until(node.loop, is_cut[2]);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(is_cut[i], cases[i].is_cut);
    errands_cancel(&meshes, NULL);
    meshes_release(&meshes);
    loop_free(node.loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(past_the_limit_the_mesh_that_has_most_loses_its_largest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
