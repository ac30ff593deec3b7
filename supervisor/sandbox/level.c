#include "supervisor/sandbox/level.h"

#include <signal.h>
#include <sys/syscall.h>

#include "runtime/base/text.h"
#include "supervisor/sandbox/filter.h"
#include "supervisor/sandbox/oci_runtime.h"

static const struct level *const levels[] = {
    [SANDBOX_NONE] = &level_none,
    [SANDBOX_LANDLOCK] = &level_landlock,
    [SANDBOX_NAMESPACES] = &level_namespaces,
};

pid_t level_fork(const struct level *level)
{
    return (pid_t)syscall(SYS_clone, level->clone_flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

void level_note_lack(json_t *protections, const char *what, const char *why)
{
    json_set_text(json_object_get(protections, "lacks"), what, why);
}

static int choose(struct regime *regime, json_t *protections, struct error *err)
{
    enum sandbox_level wanted = sandbox_level_parse(json_get_text(regime->charter, "level"));
    enum sandbox_level lowest = sandbox_level_parse(json_get_text(regime->charter, "require"));
    enum sandbox_level grade = wanted == SANDBOX_UNSET ? SANDBOX_NAMESPACES : wanted;

    for (; levels[grade]->probe(regime, protections, err) < 0; grade--) {
        const char *name = sandbox_level_name(grade);

        if (grade == wanted || grade <= lowest)
            return error_set(err, ERROR_REFUSED, "sandbox.%s is %s, which is not available: %s",
                             grade == wanted ? "level" : "require", name, err->message);
        level_note_lack(protections, name, err->message);
    }
    regime->image_level = regime->level = levels[grade];
    json_set_text(protections, "level", sandbox_level_name(grade));
    if (grade != SANDBOX_NAMESPACES) {
        level_note_lack(protections, "images", "that needs the level namespaces");
        level_note_lack(protections, "private_network", "that needs the level namespaces");
    }
    return 0;
}

static int choose_runtime(struct regime *regime, const json_t *lacks, struct error *err)
{
    const char *lack = json_get_text_or(lacks, "images", json_get_text(lacks, "seccomp"));

    if (!text_equal(json_get_text(regime->charter, "runtime"), "runc"))
        return 0;
    if (lack)
        return error_set(err, ERROR_REFUSED,
                         "runtime is runc, but this machine cannot run images: %s",
                         json_get_text_or(lacks, "namespaces", lack));
    regime->image_level = &level_oci_runtime;
    return oci_runtime_find(&regime->oci_runtime, err);
}

int regime_settle(const json_t *charter, struct regime *regime, json_t *protections,
                  struct error *err)
{
    struct error lack;

    *regime = (struct regime){ .charter = charter, .uid = geteuid(), .gid = getegid() };
    json_object_set_new(protections, "lacks", json_object());
    if (filter_probe(false, &lack) < 0)
        level_note_lack(protections, "seccomp", lack.message);
    if (choose(regime, protections, err) < 0)
        return -1;

    const json_t *lacks = json_object_get(protections, "lacks");
    if (choose_runtime(regime, lacks, err) < 0)
        return -1;

    struct filter_spec filter = { regime->landlock_abi > 0, regime->landlock_abi,
                                  regime->has_broker };
    if (!json_object_get(lacks, "seccomp") && filter_compile(&filter, &regime->filter, err) < 0)
        return -1;
    return json_object_update_new(
        protections,
        json_pack("{sb ss sb si sb sb}", "chosen", json_get_bool(charter, "chosen"), "runtime",
                  json_get_text(charter, "runtime"), "seccomp", regime->filter != NULL,
                  "landlock_abi", regime->landlock_abi, "images", !json_object_get(lacks, "images"),
                  "private_network", !json_object_get(lacks, "private_network")));
}

void regime_release(struct regime *regime)
{
    filter_release(&regime->filter);
    memory_release(&regime->oci_runtime);
}
