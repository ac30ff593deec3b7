#include "runtime/resource/protections.h"

#include "runtime/resource/app_image.h"
#include "tests/support/test.h"

#define NAMESPACES "{'level':'namespaces','images':true}"
#define NO_OVERLAY "{'level':'namespaces','lacks':{'images':'no overlay'}}"
#define FALLEN "{'level':'landlock','lacks':{'namespaces':'unshare is denied'}}"
#define CHOSEN "{'level':'landlock','chosen':true}"
#define BARE "{'level':'none','lacks':{'namespaces':'denied','landlock':'too old'}}"
#define UNCONFINED "{'level':'none','chosen':true}"

#define PORT(scope) ",'ports':[{'name':'p','protocol':'HTTP','scope':'" scope "'}]"
#define MOUNT ",'config_volume_mounts':[{'mount_path':'/etc/x','sub_path':'x'}]"
#define AWARE ",'proxy_aware':true"

static void an_app_gets_what_the_level_gives(void **state UNUSED)
{
    static const struct {
        const char *protections, *image, *app, *container, *refusal;
    } cases[] = {
        { NAMESPACES, "engine", "", MOUNT PORT("Domain"), NULL },
        { NO_OVERLAY, "host", "", MOUNT PORT("Cluster"), NULL },
        { NO_OVERLAY, "engine", "", "", "cannot run: no overlay" },
        { FALLEN, "host", "", PORT("Local"), NULL },
        { FALLEN, "host", AWARE, PORT("Cluster"), NULL },
        { FALLEN, "host", "", PORT("Cluster"), "proxy_aware" },
        { FALLEN, "host", AWARE, PORT("Domain"), "Domain ports" },
        { FALLEN, "host", AWARE, MOUNT, "config mounts" },
        { FALLEN, "engine", "", "", "an image, and so namespaces, which this machine denies (uns" },
        { FALLEN, "engine", "", "", "--security-opt seccomp=unconfined" },
        { CHOSEN, "engine", "", "", "sandbox.level is landlock" },
        { BARE, "host", "", "", "neither namespaces (denied) nor Landlock (too old)" },
        { UNCONFINED, "host", "", "", NULL },
        { UNCONFINED, "host", "", MOUNT, "sandbox.level is none" },
        { "{}", "engine", "", MOUNT, NULL },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *protections = test_json("%s", cases[i].protections);
        AUTO(json_release) json_t *app = NULL;
        AUTO(json_release)
        json_t *request = test_json("{'name':'a','image':{'name':'%s'},'config_templates':{'x':'y'}"
                                    "%s,'deploy_templates':[{'name':'t','containers':["
                                    "{'name':'first','command':['true']},"
                                    "{'name':'second','command':['true']%s}]}]}",
                                    cases[i].image, cases[i].app, cases[i].container);
        struct error err;

        assert_ok(app_image_parse(request, &app, &err));
        if (cases[i].refusal)
            assert_fails(protections_check_app(protections, app, &err), cases[i].refusal);
        else
            assert_ok(protections_check_app(protections, app, &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(an_app_gets_what_the_level_gives) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
