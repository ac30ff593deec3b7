#include "runtime/resource/image.h"

#include "runtime/resource/image_name.h"
#include "runtime/resource/kinds.h"
#include "tests/support/test.h"

static void names_take_their_short_form(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "nginx", NULL, "nginx:latest" },
        { "nginx", "1.2", "nginx:1.2" },
        { "docker.io/library/nginx:1", "", "nginx:1" },
        { "index.docker.io/team/a_b--c", "V1", "team/a_b--c:V1" },
        { "docker.io/library/a/b", NULL, "library/a/b:latest" },
        { "docker.io/r.example/a", NULL, "docker.io/r.example/a:latest" },
        { "r.example:5000/a:2", NULL, "r.example:5000/a:2" },
        { "localhost/a", NULL, "localhost/a:latest" },
    };
    struct image_name name, again;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_ok(image_name_parse(cases[i][0], cases[i][1], &name, &err));
        assert_string_equal(name.text, cases[i][2]);
        assert_ok(image_name_parse(name.text, NULL, &again, &err));
        assert_string_equal(again.text, name.text);
    }
}

static void bad_names_are_refused(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { NULL, NULL, "must be [REGISTRY/]PATH[:TAG]" },
        { "Nginx", NULL, "lower-case" },
        { "a//b", NULL, "must be" },
        { "r.example/../b", NULL, "must be" },
        { "r\n.example/b", NULL, "must be" },
        { "a:", NULL, "image tag" },
        { "a", "-1", "image tag" },
        { "a:1", "2", "has a tag already" },
        { "a@sha256:00", NULL, "an app pins one with image.id" },
    };
    struct image_name name;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_fails(image_name_parse(cases[i][0], cases[i][1], &name, &err), cases[i][2]);
}

static int find(const char *reference, struct error *err)
{
    AUTO(docs_release) struct docs live = { 0 };
    AUTO(json_release) json_t *wanted = test_json("%s", reference);
    AUTO(json_release)
    json_t *record = test_json("{'kind':'%s','id':'localhost/engine:1','parent':'',"
                               "'body':{'digest':'sha256:c','manifests':['sha256:m']}}",
                               KIND_IMAGE);
    const json_t *image;

    docs_put(&live, record);
    return image_find(&live, wanted, &image, err);
}

static void an_app_finds_its_image_and_may_pin_it(UNUSED void **state)
{
    struct error err;

    assert_ok(find("{'name':'engine','tag':'1'}", &err));
    assert_ok(find("{'name':'localhost/engine:1','id':'sha256:c'}", &err));
    assert_ok(find("{'name':'engine:1','id':'sha256:m'}", &err));
    assert_fails(find("{'name':'engine:1','id':'sha256:x'}", &err),
                 "to sha256:x, but the one loaded on this machine is sha256:c");
    assert_fails(find("{'name':'docker.io/engine:1'}", &err), "engine:1 is not loaded");
    assert_fails(find("{'name':'engine'}", &err), "though localhost/engine:1 is");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_take_their_short_form),
        cmocka_unit_test(bad_names_are_refused),
        cmocka_unit_test(an_app_finds_its_image_and_may_pin_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
